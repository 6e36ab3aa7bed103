"""XML files, in the encoding that they declare."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from yolov1.core.errors import FileError
from yolov1.core.files import read_bytes

if TYPE_CHECKING:
    from lxml.etree import XMLParser, _Element


@cache
def _parser() -> XMLParser:
    from lxml import etree

    # libxml2 refuses entity bombs by itself. External entities are never loaded.
    return etree.XMLParser(resolve_entities="internal", remove_comments=True, remove_pis=True, collect_ids=False)


def parse_xml(path: Path, limit: int) -> _Element:
    from lxml import etree  # imported here, so that commands which read no XML start sooner

    try:
        return etree.fromstring(read_bytes(path, limit).lstrip(), _parser())
    except etree.XMLSyntaxError as error:
        if "encoding" in str(error.msg).lower():
            cause = (
                f"is not in the encoding that it declares, which is UTF-8 by default ({error.msg}); save it as UTF-8"
            )
            raise FileError(path, cause, error.lineno) from None
        raise FileError(path, f"is not well-formed XML: {error.msg}", error.lineno) from None

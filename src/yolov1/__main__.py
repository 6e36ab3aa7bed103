"""`python -m yolov1`, which is also how torchrun starts it."""

from yolov1.cli.main import main

main()

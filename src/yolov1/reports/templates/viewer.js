// Enlarges a gallery's image on a click. The arrow keys move through that gallery.
(() => {
  "use strict";
  const viewer = document.getElementById("viewer");
  let current;
  function show(figure) {
    if (!figure) return;
    current = figure;
    const copy = figure.cloneNode(true), button = copy.querySelector(".enlarge");
    button.replaceWith(...button.children);
    const legend = figure.parentElement.previousElementSibling?.closest(".legend");
    document.getElementById("viewer-content").replaceChildren(copy, legend?.cloneNode(true) ?? "");
    if (!viewer.open) viewer.showModal();
  }
  const move = step => show(step < 0 ? current.previousElementSibling : current.nextElementSibling);
  document.addEventListener("click", ({ target }) => {
    if (target.closest(".enlarge")) show(target.closest("figure"));
    else if (target.dataset.move) move(Number(target.dataset.move));
    else if (target === viewer || target.id === "viewer-close") viewer.close();
  });
  viewer.addEventListener("keydown", ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") move(key === "ArrowLeft" ? -1 : 1);
  });
})();

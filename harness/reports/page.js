for (const button of document.querySelectorAll("button.copy")) {
  button.addEventListener("click", async () => {
    const text = button.nextElementSibling;
    try {
      await navigator.clipboard.writeText(text.value);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      text.hidden = false;
      text.select();
      button.textContent = document.execCommand("copy") ? "Copied" : "Copy it from below";
    }
    setTimeout(() => (button.textContent = "Copy issue text"), 2000);
  });
}

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const table of document.querySelectorAll("#coverage details")) table.open = true;
  for (const row of document.querySelectorAll(".matrix tbody tr")) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  }
});

(() => {
  const { book, api, xsrf } = document.currentScript.dataset;
  const LOST = "The server does not answer. Start `fidelity serve` again, and reload this page.";
  const part = (parent, name) => parent.querySelector(`[data-part="${name}"]`);
  const pause = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));
  const ARRIVED = "fidelity-rerun-ended";

  // A rerun's address is pushed without loading a page, so going back or forward must load one.
  let shown = location.pathname;
  addEventListener("popstate", () => location.pathname === shown || location.reload());

  function showTheOutcome() {
    const fault = document.querySelector('[aria-invalid="true"], [data-part="problem"]:not(:empty)');
    const outcome = fault ?? document.getElementById("what-changed");
    outcome?.focus({ preventScroll: true });
    outcome?.scrollIntoView({ block: fault ? "center" : "start", behavior: "instant" });
  }

  if (sessionStorage.getItem(ARRIVED)) {
    sessionStorage.removeItem(ARRIVED);
    showTheOutcome();
    addEventListener("load", showTheOutcome); // the theme moves things as it loads
    // Any sooner, and the browser would go back to where the form was.
    addEventListener("beforeunload", () => sessionStorage.getItem(ARRIVED) || (history.scrollRestoration = "auto"));
  }

  async function post(action, body) {
    try {
      const headers = { "X-XSRFToken": xsrf, "Content-Type": "application/json" };
      const response = await fetch(api + action, { method: "POST", headers, body: JSON.stringify(body) });
      const answer = await response.json();
      if (response.ok || answer.problems) return answer;
      return { problems: { "": `The server refused (${answer.message}). Reload this page.` } };
    } catch {
      return { problems: { "": LOST } };
    }
  }

  // Shows how far a page has come, until there is nothing more to wait for.
  async function follow(panel, path) {
    for (;;) {
      let now;
      try {
        const response = await fetch(`${api}progress/${path}`, { headers: { "X-XSRFToken": xsrf } });
        if (!response.ok || !(now = await response.json())) break;
      } catch {
        now = { text: LOST };
        await pause(2);
      }
      for (const name of ["estimate", "text", "detail"]) {
        const shown = part(panel, name), text = now[name] ?? "";
        if (shown.textContent !== text) shown.textContent = text;
      }
      if (now.curves) part(panel, "curves").innerHTML = now.curves;
      const bar = panel.querySelector("progress");
      now.done == null ? bar.removeAttribute("value") : (bar.value = now.done);
    }
    if (panel.closest("form")) {
      sessionStorage.setItem(ARRIVED, "yes");
      history.scrollRestoration = "manual";
    }
    if (panel.dataset.then === "reload") return location.reload();
    const button = Object.assign(document.createElement("button"), { textContent: "They are ready: show them" });
    button.onclick = () => location.reload();
    panel.replaceChildren(button);
  }

  function setUp(form) {
    const fields = [...form.querySelectorAll("[data-default]")], fieldset = form.querySelector("fieldset");
    const typed = (field) => (field.type === "checkbox" ? String(field.checked) : field.value || field.dataset.blank);
    const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
    const values = () =>
      Object.fromEntries(fields.filter((x) => typed(x) !== x.dataset.default).map((x) => [x.name, typed(x)]));
    let asked = 0;

    // A browser hides text that is not a number, and it must not pass for an empty field.
    async function send(action) {
      const unreadable = fields.filter((field) => field.validity.badInput), number = ++asked;
      const answer = await post(unreadable.length ? "check" : action, { chapter: form.dataset.chapter, values: values() });
      const problems = { ...answer.problems, ...Object.fromEntries(unreadable.map((x) => [x.name, "This is not a number."])) };
      if (number === asked) {
        for (const field of fields) {
          field.ariaInvalid = String(field.name in problems);
          document.getElementById(`${field.id}-problem`).textContent = problems[field.name] ?? "";
          delete problems[field.name];
        }
        part(form, "problem").textContent = Object.values(problems).join("\n");
      }
      return answer;
    }

    function showCommand() {
      const options = Object.entries(values()).flatMap(([name, value]) => ["-p", name, value]);
      part(form.parentElement, "command").textContent = ["fidelity", "run", form.dataset.chapter, ...options].map(quoted).join(" ");
    }

    form.addEventListener("input", showCommand);
    // A message that came at once would move the button from under a click.
    form.addEventListener("change", () => {
      const before = asked;
      setTimeout(() => before === asked && send("check"), 300);
    });
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      const action = event.submitter?.value ?? "rerun", answer = await send(action);
      if (answer.file) {
        const href = URL.createObjectURL(new Blob([answer.content]));
        return Object.assign(document.createElement("a"), { href, download: answer.file }).click();
      }
      if (!answer.address) return showTheOutcome();
      if (action === "lab") return location.assign(answer.address);
      if (fieldset.disabled) return;
      // From here on, a reload or another tab finds the rerun at its own address.
      history.pushState(null, "", answer.address);
      shown = location.pathname;
      const running = form.querySelector(".fidelity-running"), panel = running.querySelector("div");
      fieldset.disabled = true;
      running.hidden = panel.hidden = false;
      const cancel = running.querySelector("button");
      cancel.dataset.rerun = answer.rerun;
      cancel.focus();
      follow(panel, answer.address.slice(book.length));
    });
  }

  for (const form of document.querySelectorAll("form[data-chapter]")) setUp(form);
  for (const panel of document.querySelectorAll(".fidelity-progress[data-path]")) follow(panel, panel.dataset.path);
  for (const button of document.querySelectorAll("button[data-rerun]")) {
    button.addEventListener("click", async () => {
      const { action, rerun, then } = button.dataset;
      if (action === "remove" && !confirm("Remove this rerun?")) return;
      button.disabled = true;
      const { problems } = await post(action, { rerun });
      if (problems) {
        button.disabled = false;
        alert(problems[""]);
      } else if (then) location.assign(then);
      else if (action === "remove") button.closest("li").remove();
    });
  }
})();

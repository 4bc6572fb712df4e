// Makes a link to part of another page lead to that part. JupyterLab looks for it only once,
// before jupyterlab-myst has drawn the page, and only among its own kind of anchor.
(() => {
  const isDrawn = (cell) =>
    cell.model.type !== "markdown" || !cell.rendered || cell.node.querySelector(".myst > *");

  async function reveal(shell, path, id) {
    for (let tries = 0; tries < 600; tries++) {
      const { context, content: notebook } = shell.currentWidget ?? {};
      if (context?.path === path && context.isReady && notebook.widgets?.every(isDrawn)) {
        const part = notebook.node.querySelector(`.myst [id="${CSS.escape(id)}"]`);
        if (part) {
          // Selecting its cell opens any collapsed heading above it.
          notebook.activeCellIndex = notebook.widgets.findIndex(({ node }) => node.contains(part));
          return notebook.scrollElementIntoView(part);
        }
      }
      await new Promise((again) => setTimeout(again, 100));
    }
  }

  const plugin = {
    id: "ocbook-links:plugin",
    autoStart: true,
    activate({ commands, shell }) {
      commands.commandExecuted.connect(async (_, { id: command, args, result }) => {
        if (command !== "rendermime:handle-local-link" || !args.id) return;
        await result;
        await reveal(shell, args.path, decodeURIComponent(args.id.slice(1)));
      });
    },
  };

  // The form in which JupyterLab loads a built extension.
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["ocbook-links"] = { init() {}, get: async () => () => plugin };
})();

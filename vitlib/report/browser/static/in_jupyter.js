// As a widget, the runs come from the kernel.

export default {
  async render({ model, el: host }) {
    if (!window.Plotly) await import(URL.createObjectURL(new Blob([model.get("plotly")], { type: "text/javascript" })));
    const readAgain = () => {
      page.warn("Reading the runs… If this stays, the kernel is busy or has stopped.");
      model.send("read");
    };
    const page = mount(host, { readAgain });
    const show = () => page.show(JSON.parse(model.get("runs")));
    model.on("change:runs", show);
    model.on("msg:custom", () => page.warn(""));
    show();
  },
};

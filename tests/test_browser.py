"""The run browser, in a real browser that reaches no network."""

import socket

import psutil

from helpers import BIN, fake_record, start, wait_for

PLOTTED = "JSON.stringify(document.querySelector('.js-plotly-plot').data.map(trace => trace.y))"


def users_runs(store):
    for family, scores in (("ViT", (0.1231, 0.1233, 0.1238)), ("CNN", (0.5, 0.6, 0.8))):
        for seed, accuracy in enumerate(scores):
            about = {"family": family, "model": f"my<b>{family}", "experiment": "exp1_kitti"}
            fake_record(store, seed, accuracy, about=about, settings={"weights": family})


def test_served_browser_responds_on_loopback_only(tmp_path, page):
    users_runs("store")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = start([BIN / "vitlib", "browse", "store", "--port", str(port), "--no-browser"], "log")
    try:
        sockets = psutil.Process(server.pid).net_connections
        listening = wait_for(lambda: [c.laddr for c in sockets() if c.status == "LISTEN"], 120)
        assert [tuple(address) for address in listening] == [("127.0.0.1", port)]
        page.set_default_timeout(90_000)
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_text("12.3% against 63.3%").wait_for()
        page.locator(".scatterlayer .trace").first.wait_for(state="attached")
        before = page.evaluate(PLOTTED)
        page.get_by_label("Curve").select_option("Validation loss")
        page.wait_for_function(f"before => ![before, '[]'].includes({PLOTTED})", arg=before)
        page.get_by_label("Against").select_option(index=0)
        page.get_by_text("Choose two different arms").wait_for()
        assert not page.faults
    finally:
        server.terminate()
        server.wait(60)

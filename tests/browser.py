"""A report as headless Chromium shows it, with no file beside it and no network."""

import html
import json
import os
import re
import subprocess

MARKUP = '</title><b class="injected">peg</b><script>document.body.className="injected"</script>'
PROBE = """<script>
onload = () => document.body.dataset.shown = JSON.stringify({
  text: document.body.innerText,
  pictures: [...document.images].filter(image => image.naturalWidth).length,
  videos: [...document.querySelectorAll("video")].filter(video => video.videoWidth).length,
  embedded: document.querySelectorAll("img, video").length,
  fetched: performance.getEntriesByType("resource").length,
  injected: document.querySelectorAll(".injected").length,
  too_wide: document.documentElement.scrollWidth > innerWidth,
})</script>"""
FLAGS = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-quic"]
FLAGS += ["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]


def open_page(page, folder):
    """It also leaves `folder`/screenshot.png."""
    folder.mkdir()
    (folder / "page.html").write_bytes(page.read_bytes() + PROBE.encode())
    command = ["chromium", *FLAGS, f"--user-data-dir={folder / 'profile'}", "--window-size=1100,1500", "--dump-dom"]
    command += [f"--screenshot={folder / 'screenshot.png'}", (folder / "page.html").as_uri()]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []  # Root cannot start it otherwise.
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    shown = json.loads(html.unescape(re.search(r'data-shown="([^"]*)"', document)[1]))
    assert shown["pictures"] + shown["videos"] == shown["embedded"]
    assert not (shown["fetched"] or shown["injected"] or shown["too_wide"])
    return shown

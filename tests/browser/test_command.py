"""The command itself, on a real pseudo-terminal and without one."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pytest

from tests.support import DEMO, PERFSPE, perfspe
from tests.views.scene import Scene

_LEAVES_FULL_SCREEN = b"\x1b[?1049l"
_PATIENCE_SECONDS = 120


class Terminal:
    def __init__(self, *arguments):
        self.keyboard, self._device = pty.openpty()
        termios.tcsetwinsize(self._device, (24, 80))
        self.process = subprocess.Popen(
            [*PERFSPE, "browse", *arguments],
            env=os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._device),
        )
        self.output = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self._device)

    def wait_for(self, text):
        while text not in self.output:
            assert select.select([self.keyboard], [], [], _PATIENCE_SECONDS)[0], self.output
            self.output += os.read(self.keyboard, 1 << 16)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._device)[3] & termios.ECHO)


@pytest.mark.parametrize(("ending", "code"), [(b"q", 0), (signal.SIGTERM, 130)])
def test_it_gives_the_terminal_back(ending, code):
    with Terminal(DEMO) as terminal:
        terminal.wait_for(b"order.next")
        assert not terminal.echoes
        if isinstance(ending, bytes):
            os.write(terminal.keyboard, ending)
        else:
            terminal.process.send_signal(ending)
        terminal.wait_for(_LEAVES_FULL_SCREEN)
        assert terminal.process.wait(_PATIENCE_SECONDS) == code
        assert terminal.echoes


def test_with_strict_a_loss_that_the_scan_finds_is_an_error(tmp_path):
    scene = Scene(tmp_path).load()
    scene.capture.auxtrace(b"\xff" * 8, cpu=3)
    with Terminal(scene.written(), "--strict") as terminal:
        terminal.wait_for(b"(an error with --strict)")
        assert terminal.process.wait(_PATIENCE_SECONDS) == 2
        assert terminal.echoes


@pytest.mark.parametrize(
    ("path", "reason"), [(DEMO, "needs a terminal"), ("-", "give the capture as a file")]
)
def test_it_refuses_to_run_with_no_keyboard(path, reason):
    result = perfspe("browse", path, code=2)
    assert reason in result.err
    assert result.out == ""


def test_without_textual_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "textual", None)
    assert "pip install textual" in perfspe("browse", DEMO, code=2).err

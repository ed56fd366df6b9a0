"""The commands of a wav.scp: running a user's once, and the one form that we write ourselves."""

import os
import re
import shlex
import subprocess
import tempfile
import threading
import weakref
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

from smp_speechbrain.errors import InputError

MAX_OUTPUT_BYTES = 6 * 10**9  # the longest recording that we accept, as 32-bit samples
_BLOCK_BYTES = 2**20


class CommandOutput:
    """A command's output in a temporary file, which lasts as long as this object.

    The clips of one recording share one, so the command runs once however often they are read.
    """

    def __init__(self, command: str, path: Path | None = None) -> None:
        self.command, self._path, self._lock = command, path, threading.Lock()

    def path(self) -> Path:
        """The file, after running the command if that has not been done on this machine."""
        with self._lock:
            if self._path is None or not self._path.exists():
                self._path = self._run()
            return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        """Other processes borrow the file, and leave its removal to this one."""
        return CommandOutput, (self.command, self._path)

    def _run(self) -> Path:
        with (
            tempfile.NamedTemporaryFile(prefix="smp-pipe-", delete=False) as output,
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                self.command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
            ) as process,
        ):
            path = Path(output.name)
            # Unlike weakref.finalize, this also runs when a DataLoader's worker exits.
            Finalize(self, path.unlink, kwargs={"missing_ok": True}, exitpriority=0)
            assert process.stdout
            while block := process.stdout.read(_BLOCK_BYTES):
                if output.write(block) and output.tell() > MAX_OUTPUT_BYTES:
                    process.kill()
                    raise InputError(
                        f"{self.command}: its output passes the limit of "
                        f"{MAX_OUTPUT_BYTES // 10**9} GB. Cut the recording into shorter ones."
                    )
            if status := process.wait():
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip()[-200:]
                raise InputError(
                    f"{self.command}: failed with status {status} ({said}). Mend it in wav.scp."
                )
        return path


_outputs_in_use: weakref.WeakValueDictionary[tuple[str, str], CommandOutput]
_outputs_in_use = weakref.WeakValueDictionary()


def shared_output(command: str) -> CommandOutput:
    """The output that other clips of this command already hold, or else a new one."""
    return _outputs_in_use.setdefault((os.getcwd(), command), CommandOutput(command))


def decoding_command(path: str, channel: int | None) -> str:
    """The command that gives Kaldi any file as mono 16-bit WAV: one channel, or their mix.

    >>> print(decoding_command("/my audio/a.flac", None))
    ffmpeg -nostdin -v error -i '/my audio/a.flac' -map 0:a:0 -ac 1 -f wav -
    """
    mono = ["-ac", "1"] if channel is None else ["-af", f"pan=mono|c0=c{channel}"]
    reading = ["-nostdin", "-v", "error", "-i", path, "-map", "0:a:0"]
    return shlex.join(["ffmpeg", *reading, *mono, "-f", "wav", "-"])


def decoded_file(command: str) -> tuple[str, int | None] | None:
    """The path and channel of a `decoding_command`, which we read without running anything.

    >>> decoded_file(decoding_command("/it's.flac", 1)), decoded_file("cat a.wav")
    (("/it's.flac", 1), None)
    """
    if not command.startswith("ffmpeg "):
        return None
    try:
        path = shlex.split(command)[5]
    except (ValueError, IndexError):
        return None
    chosen = re.search(r"c0=c(\d{1,3})' -f wav -$", command)
    channel = int(chosen[1]) if chosen else None
    return (path, channel) if command == decoding_command(path, channel) else None

"""Commands for Windows. They travel as base64, which neither cmd.exe nor sshd's quoting can damage."""

from base64 import b64encode
from dataclasses import dataclass

from longline.shell.framing import Markers

# Windows PowerShell writes errors and Write-Host as XML when it is redirected, so both are printed here instead.
_RUN = """$global:ok=$true;try{%s&([scriptblock]::Create(%s+"`n`$global:ok=`$?")) *>&1|%%{
if($_ -is [Management.Automation.ErrorRecord]){[Console]::Error.WriteLine("$_")}else{$_}}|
Out-String -Stream -Width 200|%%{[Console]::Out.WriteLine($_.TrimEnd())}}catch{[Console]::Error.WriteLine("$_");exit 1}
if($global:ok){exit 0}elseif($LASTEXITCODE){exit $LASTEXITCODE}else{exit 1}"""
_SET_UP = (
    "$ProgressPreference='SilentlyContinue';$OutputEncoding=[Console]::OutputEncoding=New-Object Text.UTF8Encoding;"
)


@dataclass(frozen=True)
class PowerShell:
    native: bool
    """Whether the login shell is PowerShell, rather than cmd.exe."""

    def script(self, command: str, cwd: str | None) -> str:
        enter = f"Set-Location -LiteralPath {quote(cwd)} -ErrorAction Stop;" if cwd else ""
        return _RUN % (enter, quote(command))

    def direct(self, markers: Markers, script: str) -> str:
        return self._request(markers, _started(markers) + script)

    def waiting(self, markers: Markers) -> str:
        line = _decoded("[Console]::In.ReadLine()")
        return self._request(markers, f"[Console]::Out.WriteLine('{markers.ready}');&({line})")

    def line(self, markers: Markers, script: str) -> bytes:
        return f"{_encoded(_started(markers) + script)}\n".encode()

    def stop(self, pid: int, *, hang_up: bool = False) -> str:
        return f"try{{(Get-Process -Id {pid}).Kill($true)}}catch{{taskkill /T /F /PID {pid}}}"

    def _request(self, markers: Markers, script: str) -> str:
        encoded = _encoded(f"{_SET_UP}[Console]::Error.WriteLine('{markers.stderr}');{script}")
        if self.native:
            return f"&({_decoded(quote(encoded))})"
        return f"powershell -NoProfile -NonInteractive -EncodedCommand {encoded}"


def quote(text: str) -> str:
    """PowerShell takes typographic quotes for plain ones, so those are doubled too."""
    return "'" + "".join(char * 2 if char in "'\u2018\u2019\u201a\u201b" else char for char in text) + "'"


def _started(markers: Markers) -> str:
    return f"[Console]::Out.WriteLine('{markers.started} '+$PID);"


def _encoded(script: str) -> str:
    return b64encode(script.encode("utf-16-le")).decode()


def _decoded(expression: str) -> str:
    return f"[scriptblock]::Create([Text.Encoding]::Unicode.GetString([Convert]::FromBase64String({expression})))"

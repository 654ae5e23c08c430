"""Reading JSON into settings. Errors give a line number and never the line, which may hold a secret."""

import json
from pathlib import Path
from typing import Any

from longline.config.setting import Setting
from longline.config.text_file import file_error


def read_json(data: bytes | str, place: str, folder: Path) -> Setting:
    try:
        # Objects become tuples of pairs, so that a repeated key is seen; numbers keep their spelling.
        root = json.loads(data, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str)
        return _setting(root, Setting(None, place, "", folder))
    except json.JSONDecodeError as error:
        raise file_error(
            f"{place}:{error.lineno}",
            f"is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}",
            "JSON takes double quotes, a doubled backslash, no comments, and no comma after a last item.",
        ) from None
    except UnicodeError:
        raise file_error(place, "holds a byte that is not text", "Save it as UTF-8.") from None
    except RecursionError:
        raise file_error(place, "nests too deeply", "Remove the nesting.") from None


def _setting(value: Any, setting: Setting) -> Setting:
    if isinstance(value, tuple):
        setting.value = {}
        for key, item in value:
            inner = Setting(None, setting.place, f"{setting.key}.{key}" if setting.key else key, setting.folder)
            if key in setting.value:
                raise inner.error("is set twice", "Remove or rename one of them.")
            setting.value[key] = _setting(item, inner)
    elif isinstance(value, list):
        setting.value = [
            _setting(item, Setting(None, setting.place, f"{setting.key}[{index}]", setting.folder))
            for index, item in enumerate(value)
        ]
    else:
        setting.value = str(value).lower() if isinstance(value, bool) else value
    return setting

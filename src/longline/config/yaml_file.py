"""Reading a YAML file into settings. Errors give a line number and never the line, which may hold a secret."""

import re
from pathlib import Path

import yaml

from longline.config.setting import Setting
from longline.config.text_file import file_error
from longline.core.errors import ConfigError

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_QUOTE_IT = "Put the value in single quotes if it holds `: ` or starts with one of ! & * @ % ` [ { | >."


def read_yaml(data: bytes, path: Path) -> Setting:
    try:
        root = yaml.compose(data, _LOADER)
        return _Reader(path).read(root, root, "") if root else Setting(None, str(path), "", path.parent)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, error) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise file_error(f"{path}:{line}", "holds a byte that is not text", "Save the file as UTF-8.") from None
    except RecursionError:
        raise file_error(path, "nests too deeply, or an alias holds itself", "Remove the nesting.") from None


def _syntax_error(path: Path, error: yaml.MarkedYAMLError) -> ConfigError:
    # PyYAML's own parser quotes the offending text; punctuation that it merely expected is safe to keep.
    problem = re.sub(r"""\s(?!'[-:,\]}]')['"].*""", "", error.problem or "")
    place = f"{path}:{error.problem_mark.line + 1}" if error.problem_mark else path
    if error.context and error.context_mark:
        problem += f" ({error.context} at line {error.context_mark.line + 1})"
    return file_error(
        place, f"is not valid YAML: {problem}", f"Indent with spaces, and alike within a block. {_QUOTE_IT}"
    )


class _Reader:
    def __init__(self, path: Path) -> None:
        self._file = str(path)
        self._folder = path.parent
        self._collections: dict[int, list[Setting] | dict[str, Setting]] = {}
        """An aliased collection is read once, however often it is used."""

    def read(self, node: yaml.Node, at: yaml.Node, key: str) -> Setting:
        setting = Setting(None, f"{self._file}:{at.start_mark.line + 1}", key, self._folder)
        if node.tag and not node.tag.startswith("tag:yaml.org,2002:"):
            raise setting.error("starts with !, which YAML reads as a tag", _QUOTE_IT)
        if isinstance(node, yaml.ScalarNode):
            if node.style or node.value not in _NULLS:
                setting.value = node.value
            elif not node.value and node.end_mark.index > node.start_mark.index:
                raise setting.error("starts with & or !, which YAML does not read as text", _QUOTE_IT)
            return setting
        if id(node) not in self._collections:
            self._collections[id(node)] = (
                self._mapping(node, setting)
                if isinstance(node, yaml.MappingNode)
                else [self.read(item, item, key) for item in node.value]
            )
        setting.value = self._collections[id(node)]
        return setting

    def _mapping(self, node: yaml.MappingNode, parent: Setting) -> dict[str, Setting]:
        own: dict[str, Setting] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise parent.error("has a key that is not text", _QUOTE_IT)
            setting = self.read(value, key, f"{parent.key}.{key.value}" if parent.key else key.value)
            if key.value in own:
                raise setting.error(f"is set twice, first at {own[key.value].place}", "Remove or rename one of them.")
            own[key.value] = setting
        if merged := own.pop("<<", None):
            for base in merged.value if isinstance(merged.value, list) else [merged]:
                own = base.entries() | own
        return own

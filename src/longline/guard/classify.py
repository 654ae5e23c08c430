"""Walks a parsed command line, judges every command in it, and keeps the worst finding."""

import re
from itertools import zip_longest

from longline.guard import findings, paths
from longline.guard.branches import acts_on_outcome
from longline.guard.call import Call
from longline.guard.environment import is_harmless
from longline.guard.expansion import Expander, hides_code
from longline.guard.findings import READ, Finding
from longline.guard.options import names
from longline.guard.redirects import judge_output, judge_redirect
from longline.guard.rules import rule_for
from longline.guard.state import State
from longline.guard.values import (
    COMPUTED,
    DOUBT,
    PIPE,
    PLAIN,
    SPLIT,
    UNSET,
    display,
    is_certain,
    is_literal,
    likely,
    without_markers,
)
from longline.guard.verdict import Invocation, Risk, Scope, Verdict
from longline.shell.budget import Budget
from longline.shell.parser import Parser
from longline.shell.syntax import For, Function, Node, Redirect, Redirected, Series, Simple, Test
from longline.shell.words import ShellSyntaxError

MAX_FRAGMENT = 200
_NO_SCOPE = Scope()
_REASONS = {Risk.UNKNOWN: "the guard can't tell what `{}` does here", Risk.WRITE: "`{}` changes something here"}
_IGNORE_ARGUMENTS = frozenset({"locale-gen", "update-ca-trust", "syspatch", "zzz"})
_STEPS_FOR_CALLS = 20_000  # of which definitions may use half


def classify(command: str, scope: Scope = _NO_SCOPE) -> Verdict:
    """Raises CommandRefused, and nothing else, when the command is past a limit of `shell.budget`."""
    walk = _Walk(Budget(command))
    walk.script(without_markers(command), State(scope), scope.stdin and without_markers(scope.stdin), command)
    return walk.verdict()


class _Walk:
    """Each method that walks a node returns what the node prints, where that is known."""

    def __init__(self, budget: Budget) -> None:
        self.elevates = False
        self.understood = True
        self.budget = budget
        self.vacated: dict[tuple[object, bool, str], str] = {}
        self._expander = Expander(budget, self._substitute, self.assign, self._distrust)
        self._worst = Finding(Risk.READ, "read", "every command in it only reads")
        self._worst_fragment = ""
        self._fragment = ""
        self._invocations: dict[Invocation, None] = {}
        self._redirects_to_file = False
        self._steered_by = ""
        self._forks = 0  # pipelines and background jobs around the current command
        self._calling: dict[str, int] = {}  # the functions being walked, with `_forks` at their entry
        self._repeating = False
        self._spent_on_calls = 0
        self._calls_began: int | None = None  # the steps spent when the outermost call was entered

    def verdict(self) -> Verdict:
        for text in self.vacated.values():
            self._note(findings.CRITICAL_FILE, text)
        risk, rule, reason, advice = self._worst
        fragment = display(self._worst_fragment)
        if len(fragment) > MAX_FRAGMENT:
            fragment = fragment[:MAX_FRAGMENT].rpartition(" ")[0] + " …"  # half a word could be half a secret
        invocations = tuple(self._invocations)
        return Verdict(
            risk,
            self.elevates,
            rule,
            reason,
            fragment,
            advice,
            invocations,
            self._redirects_to_file,
            self.understood,
            self._steered_by,
        )

    def _note(self, finding: Finding, fragment: str) -> None:
        if finding.risk > self._worst.risk:
            self._worst, self._worst_fragment = finding, fragment

    def _distrust(self) -> None:
        self.understood = False
        self._note(findings.COMPUTED_CODE, self._fragment)

    # Source text

    def script(self, source: str, state: State, stdin: str | None, fragment: str) -> str | None:
        self._fragment = fragment
        self.budget.spend(len(source))
        if not is_certain(source) or "\0" in source:
            self._distrust()
            source = source.replace("\0", "").replace(DOUBT, "").replace(SPLIT, "")
        parser = Parser(source, self.budget)
        outputs: list[str | None] = []
        while True:
            start = parser.at
            try:
                line = parser.line()
            except ShellSyntaxError as error:
                self.understood = False
                self._note(findings.UNPARSED._replace(reason=f"{findings.UNPARSED.reason}: {error}"), source[start:])
                self._salvage(source[start:], state)
                return None
            if line is None:
                return outputs[0] if len(outputs) == 1 else None
            outputs.append(self._walk(line, state, stdin))

    def _salvage(self, source: str, state: State) -> None:
        """Another shell may accept what bash would not, so each scrap that reads as a command is still judged."""
        for scrap in re.split(r"[\n;|()`]|&(?![>0-9-])", source):
            self.budget.spend(len(scrap))
            scrap = re.sub(r"^(\s*+(if|then|elif|else|while|until|do|[{!])(?=\s))++", "", scrap)
            for attempt in (scrap, re.sub("['\"]", "", scrap)):
                try:
                    node = Parser(attempt, self.budget).script()
                except ShellSyntaxError:
                    continue
                self._walk(node, state, None)
                break

    # Compound commands

    def _walk(self, node: Node, state: State, stdin: str | None) -> str | None:
        self.budget.spend(len(state.variables) + len(state.functions))
        if isinstance(node, Simple):
            return self._simple(node, state, stdin)
        with self.budget:
            if isinstance(node, Series):
                return self._series(node, state, stdin)
            if isinstance(node, Redirected):
                output = self._walk(node.body, state, self._redirect(node.redirects, state, stdin, node.text, None, []))
                return None if _diverts_output(node.redirects) else output
            if isinstance(node, For):
                self._for(node, state, stdin)
            elif isinstance(node, Test):
                self._test(node, state)
            else:
                self._define(node, state)
        return None

    def _series(self, node: Series, state: State, stdin: str | None) -> str | None:
        if node.kind == "loop":
            self._loop(node.commands, state, stdin)
            return None
        if node.kind == "pipeline":
            self._forks += 1
            for stage in node.commands:
                output = self._walk(stage, state.copy(), stdin)
                stdin = COMPUTED if output is None else output
            self._forks -= 1
            return output
        if node.kind in ("subshell", "background"):
            state = state.copy()
        before = state.variables.copy() if node.kind == "maybe" else None
        self._forks += node.kind == "background"
        outputs = []
        for command, following in zip_longest(node.commands, node.commands[1:]):
            cwd = state.cwd
            outputs.append(self._walk(command, state, stdin))
            if state.cwd != cwd and acts_on_outcome(node, following):
                state.unchecked_cd = None
        self._forks -= node.kind == "background"
        if before is not None:
            state.doubt_changes(before)
            return None
        if not any(outputs):
            return None
        return "".join(COMPUTED + "\n" if output is None else output for output in outputs)

    def _loop(self, commands: list[Node], state: State, stdin: str | None) -> None:
        """Walks the body again if it changed a variable, since the next round would see the change."""
        before = state.variables.copy()
        for command in commands:
            self._walk(command, state, stdin)
        if state.doubt_changes(before) and not self._repeating:
            self._repeating = True
            self._loop(commands, state, stdin)
            self._repeating = False

    def _for(self, node: For, state: State, stdin: str | None) -> None:
        values = [COMPUTED] if node.words is None else self._expander.fields(node.words, state)
        before = state.variables.copy()
        for value in dict.fromkeys(values or [COMPUTED]):
            # A loop over nothing does not run, so its variable is never empty.
            self._fragment = f"for {node.name}"
            self.assign(node.name, value.replace(SPLIT, "") if likely(value) else COMPUTED, state)
            if SPLIT in value:
                state.variables[node.name] = DOUBT + state.variables[node.name]
            self._loop([node.body], state, stdin)
        state.doubt_changes(before)

    def _test(self, node: Test, state: State) -> None:
        self._fragment = " ".join(word.text for word in node.words)
        values = [self._expander.string(word.parts, state) for word in node.words]
        if any(map(hides_code, values)):
            self._distrust()
        state.note_directories(values)
        state.note_tests([word.text for word in node.words])

    def _define(self, node: Function, state: State) -> None:
        """A function may be called later in the session, so its body is judged now, for any arguments."""
        state.functions[node.name] = node
        later = state.later()
        later.cwd = None
        self._call_function(node, None, later, None)
        if rule_for(node.name):
            self._note(findings.SHADOWING, node.text)

    def _follow_call(self, node: Function, call: Call) -> None:
        """Calls multiply in a long script. Past an allowance, what was found at the definition has to do."""
        outermost = self._calls_began is None
        began = self.budget.spent if self._calls_began is None else self._calls_began
        allowance = _STEPS_FOR_CALLS // 2 if call.state.deferred else _STEPS_FOR_CALLS
        if self._spent_on_calls + self.budget.spent - began > allowance and node.name not in self._calling:
            self._distrust()
            call.state.trusts_variables, call.state.cwd = True, None
            return
        self._calls_began = began
        self._call_function(node, call.args, call.state, call.stdin)
        if outermost:
            self._spent_on_calls += self.budget.spent - began
            self._calls_began = None

    def _call_function(self, node: Function, arguments: list[str] | None, state: State, stdin: str | None) -> None:
        if node.name in self._calling:
            forks = self._forks > self._calling[node.name]
            self._note(findings.FORK_BOMB if forks else findings.COMPUTED_CODE, node.text)
            return
        outer, state.arguments = state.arguments, arguments
        tested = {name: state.variables.pop(name) for name in "123456789" if name in state.variables}
        self._calling[node.name] = self._forks
        self._walk(Series("maybe", [node.body]), state, stdin)
        del self._calling[node.name]
        state.arguments = outer
        state.variables.update(tested)

    def _substitute(self, body: Node, state: State) -> str | None:
        fragment = self._fragment
        with self.budget:
            output = self._walk(body, state.copy(), None)
        self._fragment = fragment
        return output

    # Simple commands

    def assign(self, name: str, value: str, state: State, exported: bool = False) -> None:
        if not is_harmless(name, value, exported):
            self._note(findings.ENVIRONMENT, self._fragment)
            if not is_harmless(name, value, exported=False):
                self._steered_by = name
        if hides_code(value) or hides_code(name):
            self._distrust()
        state.variables[name] = value
        if exported:
            state.exported |= {name}

    def _simple(self, node: Simple, state: State, stdin: str | None) -> str | None:
        self._fragment = node.text
        self._expander.process_output = None
        argv = self._expander.fields(node.words, state)
        piped = self._expander.process_output
        replaced: list[str] = []
        if node.redirects:
            stdin = self._redirect(node.redirects, state, stdin, node.text, argv, replaced)
        if PIPE in argv:  # As in `bash <(...)`, where the pipe stands in for stdin.
            stdin = piped if piped and stdin is None and argv.count(PIPE) == 1 else COMPUTED
        if not node.assignments or not argv or node.declares:
            self._assignments(node, state, exported="export" in argv[:1] or "-x" in argv)
            return self._start(node, argv, state, stdin, replaced)
        before, exported = state.variables.copy(), state.exported
        self._assignments(node, state, exported=True)
        output = self._start(node, argv, state, stdin, replaced)
        for name in {assignment.name for assignment in node.assignments}:  # They last for this command only.
            state.variables.pop(name, None)
            if name in before:
                state.variables[name] = before[name]
        state.exported = exported
        return output

    def _start(self, node: Simple, argv: list[str], state: State, stdin: str | None, replaced: list[str]) -> str | None:
        if not argv:
            return None
        if argv[0] in ("[", "test"):
            state.note_tests([word.text for word in node.words])
            state.note_directories(argv[1:])
        call = Call(self, argv, state, stdin, node.text)
        call.assigns = tuple(assignment.name for assignment in node.assignments)
        self.run(call, node.words[0].text)
        for target in replaced:
            self._note(judge_output(target, call), node.text)
        return None if _diverts_output(node.redirects) else call.output

    def _assignments(self, node: Simple, state: State, exported: bool) -> None:
        for assignment in node.assignments:
            value = " ".join(self._expander.string(word.parts, state) for word in assignment.values)
            if not assignment.plain:
                value = DOUBT + state.variables.get(assignment.name, "") + value
            # An empty value is as dangerous in a path as no value, and calls for the same advice.
            self.assign(assignment.name, value or UNSET, state, exported)

    def run(self, call: Call, written: str = "") -> None:
        self.budget.spend(sum(map(len, call.args)) + 8 * len(call.args))
        path = call.path
        if not is_literal(path) or (path != "[" and ("*" in path or "?" in path or "[" in path)):
            self._distrust()
            self._record(call, None, written or display(path))
            argv = [likely(path), *call.args] if likely(path) else call.args
            if argv and argv[0] != path and not is_certain(path):
                with self.budget:
                    call.run(argv, call.state)
            return
        function = None if call.wrappers else call.state.functions.get(path)
        if function:
            self._follow_call(function, call)
        directory = path.rpartition("/")[0] if "/" in path else None
        trusted = directory is None or directory in paths.SYSTEM_PROGRAM_DIRECTORIES or directory == "/etc/init.d"
        finding = self._apply_rule(call, directory, READ if function else findings.NO_RULE)
        if finding.rule in names(call.state.spared):
            finding = findings.WRITE
        if function or not trusted:
            call.output = None
        if not trusted:
            # An application's own bin/shutdown does not stop the host.
            foreign = paths.resolve(directory or "/", call.state.cwd) not in paths.SYSTEM_PROGRAM_DIRECTORIES
            if finding.risk is Risk.READ or (finding is findings.POWER and foreign):
                finding = findings.ODD_PATH
        if finding.risk > self._worst.risk:
            reason = finding.reason or _REASONS[finding.risk].format(call.program)
            self._note(finding._replace(rule=finding.rule or call.program, reason=reason), call.text)
        if not (call.is_wrapper and trusted):
            self._record(call, call.program, path)

    def _apply_rule(self, call: Call, directory: str | None, otherwise: Finding) -> Finding:
        if directory == "/etc/init.d":
            call.args = [call.program, *call.args]
        rule = rule_for("service" if directory == "/etc/init.d" else call.program)
        if rule is None:
            return otherwise
        with self.budget:
            finding = rule(call)
        asks_for_help = call.args in (["--help"], ["--version"]) and call.program not in _IGNORE_ARGUMENTS
        return READ if asks_for_help else finding

    def _record(self, call: Call, program: str | None, path: str) -> None:
        reduced = display(" ".join([program or path, *call.args]))
        invocation = Invocation(program, path, call.wrappers, display(call.text), reduced)
        self._invocations[invocation] = None

    def _redirect(
        self,
        redirects: list[Redirect],
        state: State,
        stdin: str | None,
        text: str,
        argv: list[str] | None,
        replaced: list[str],
    ) -> str | None:
        """Judges the redirections, and returns what the command now reads. Adds to `replaced` where stdout goes."""
        for redirect in redirects:
            self._fragment = text
            target = self._expander.string(redirect.target.parts, state)
            if redirect.descriptor.startswith("{"):
                self.assign(redirect.descriptor[1:-1], PLAIN, state)
            if redirect.operator[0] == "<" and redirect.descriptor in ("", "0"):
                known = {"/dev/null": None, PIPE: self._expander.process_output or COMPUTED}
                stdin = target if redirect.operator.startswith("<<") else known.get(target, COMPUTED)
            if redirect.operator in (">", ">|", "&>") and redirect.descriptor in ("", "1"):
                replaced.append(target)
            finding = judge_redirect(redirect, target, argv, state.cwd)
            self._redirects_to_file |= finding.risk >= Risk.WRITE
            self._note(finding, text)
        return stdin


def _diverts_output(redirects: list[Redirect]) -> bool:
    return any(">" in r.operator and (r.descriptor, r.target.text) != ("2", "/dev/null") for r in redirects)

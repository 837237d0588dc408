#!/usr/bin/env python3
"""Writes the man page and the shells' completions from the command's own help.

usage: from_help.py RUNTIME FOLDER
"""
import re
import subprocess
import sys
from pathlib import Path
from string import Template
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
OPTION = re.compile(r"  (?:-(\w), |    )--(\S+) (\S*) +(.+)")


class Option(NamedTuple):
    letter: str
    name: str
    placeholder: str
    text: str

    def spellings(self) -> list[str]:
        return [f"--{self.name}"] + ([f"-{self.letter}"] if self.letter else [])

    def takes_value(self) -> bool:
        """One whose placeholder lists its choices can also stand alone."""
        return bool(self.placeholder) and not self.placeholder.startswith("true|")


class Command(NamedTuple):
    name: str
    summary: str
    usage: str
    options: list[Option]

    def takes_container(self) -> bool:
        return self.name not in ("run", "create", "restore") and "ID" in self.usage.split()


def options_in(text: str) -> list[Option]:
    return [Option(*found.groups("")) for found in map(OPTION.fullmatch, text.splitlines()) if found]


def read_help(runtime: str) -> tuple[list[Option], list[Command]]:
    overview = subprocess.check_output([runtime, "--help"], text=True)
    commands = []
    for line in overview.split("Commands:\n")[1].split("\n\n")[0].splitlines():
        name, summary = line.split(maxsplit=1)
        text = subprocess.check_output([runtime, name, "--help"], text=True)
        commands.append(Command(name, summary, text.splitlines()[0].removeprefix("Usage: "), options_in(text)))
    return options_in(overview), commands


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def roff_options(options: list[Option]) -> str:
    return "".join(f".TP\n\\fB{roff(', '.join(option.spellings()))}\\fR \\fI{roff(option.placeholder)}\\fR\n"
                   f"{roff(option.text)}\n" for option in options)


def manual_parts(options: list[Option], commands: list[Command]) -> dict[str, str]:
    return {"options": roff_options(options).rstrip(),
            "commands": "".join(f".SS {roff(command.usage)}\n{roff(command.summary)}.\n{roff_options(command.options)}"
                                for command in commands).rstrip()}


def words(options: list[Option], only_with_value: bool = False) -> str:
    return " ".join(word for option in options if option.takes_value() or not only_with_value
                    for word in option.spellings())


def bash_parts(options: list[Option], commands: list[Command]) -> dict[str, str]:
    return {"options": words(options), "with_value": words(options, True),
            "names": " ".join(command.name for command in commands),
            "commands": "\n".join(f"    {command.name}) options='{words(command.options)}' "
                                  f"with_value='{words(command.options, True)}' "
                                  f"takes_container={str(command.takes_container()).lower()} ;;"
                                  for command in commands)}


def quoted(text: str) -> str:
    """For zsh and for fish."""
    return "'" + text.replace("'", "'\\''") + "'"


def zsh_options(options: list[Option]) -> str:
    return " ".join(quoted(f"*{word}{'=' if option.takes_value() and word[1] == '-' else ''}"
                           f"[{re.sub(r'[][]', '', option.text)}]{': :_files' if option.takes_value() else ''}")
                    for option in options for word in option.spellings())


def zsh_parts(options: list[Option], commands: list[Command]) -> dict[str, str]:
    return {"options": zsh_options(options),
            "names": " ".join(quoted(f"{command.name}:{command.summary}") for command in commands),
            "commands": "\n".join(f"    {command.name}) _arguments {zsh_options(command.options)} "
                                  f"'*: :{'_runsc_c_containers' if command.takes_container() else '_files'}' ;;"
                                  for command in commands)}


def fish_options(condition: str, options: list[Option]) -> list[str]:
    return [f"complete -c runsc-c -n '{condition}' -l {option.name}{' -s ' + option.letter if option.letter else ''}"
            f"{' -r' if option.takes_value() else ''} -d {quoted(option.text)}" for option in options]


def fish_script(options: list[Option], commands: list[Command]) -> str:
    before = "not __fish_seen_subcommand_from " + " ".join(command.name for command in commands)
    lines = fish_options(before, options)
    for command in commands:
        within = f"__fish_seen_subcommand_from {command.name}"
        lines.append(f"complete -c runsc-c -n '{before}' -f -a {command.name} -d {quoted(command.summary)}")
        lines += fish_options(within, command.options)
        if command.takes_container():
            lines.append(f"complete -c runsc-c -n '{within}' -f -a '(runsc-c list --quiet 2>/dev/null)'")
    return "\n".join(lines) + "\n"


class Form(Template):
    delimiter = "%%"


def main(runtime: str, folder: str) -> None:
    options, commands = read_help(runtime)
    version = subprocess.check_output([runtime, "--version"], text=True).split()[2]
    for name, parts in (("runsc-c.1", manual_parts), ("runsc-c.bash", bash_parts), ("runsc-c.zsh", zsh_parts)):
        form = Form((HERE / f"{name}.in").read_text())
        Path(folder, name).write_text(form.substitute(parts(options, commands), version=version))
    Path(folder, "runsc-c.fish").write_text(fish_script(options, commands))


if __name__ == "__main__":
    main(*sys.argv[1:])

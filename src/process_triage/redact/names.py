"""Whether a name suggests a secret, and whether a value could be one."""

import functools
import re
from collections.abc import Sequence

from process_triage.redact.known import NAME_HINTS

_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey", "authkey")
_SECRET_LAST_WORDS = frozenset(
    "pass pw pwd passcode passwords secrets auth authorization bearer cookie credential credentials creds jwt "  # noqa: SIM905
    "requirepass masterauth storepass keypass sshpass privatekey sessionid".split()
)
# A name with one of these words says something about a secret without holding it: --token-file, --no-password.
DESCRIBING_LAST_WORDS = frozenset(
    "file path dir url uri endpoint name id type count limit budget usage size length ttl timeout expiry stdin fd "  # noqa: SIM905
    "env var command cmd helper store mode method policy prompt port required enabled error exception at ms".split()
)
_DESCRIBING_FIRST_WORDS = frozenset({"no", "max", "min", "num", "ask", "skip", "use", "has", "enable", "disable"})
HARMLESS_KEYS = frozenset({"public", "pub", "sort", "cache", "primary", "foreign", "partition", "idempotency", "host"})
# Switches, and the words that start a complaint: "cannot refresh token: connection refused".
_NOT_VALUES = frozenset(
    "true false null none nil undefined yes no on off not expired invalid missing required failed error connection "  # noqa: SIM905
    "timeout expected unexpected unauthorized cannot using { } < ) ]".split()
)
_SHORTEST_UNNAMED_SECRET = 16

# The commands that take a setting's name and its value as two words, and how far before the name they may stand.
_CONFIG_COMMANDS = frozenset({"config", "configure", "conf"})
_SETTING_COMMANDS = _CONFIG_COMMANDS | {"set", "setenv", "set-env", "set-environment", "put", "hset"}
MOST_WORDS_BEFORE_NAME = 8
PASSWORD_WORDS = ("password", "passwd", "passphrase", "passcode")
# Paths, addresses, files, times, numbers with a unit, algorithms, placeholders, and names made of whole words.
_ORDINARY_VALUE = (
    r"(?:~|\.{0,2})/[a-z.][\w./@-]*|[a-z]+(?:/[a-z][a-z\d_.-]*)+"
    r"|\w+://.*|[\w.+-]+@[\w-]+\.[a-z.]+|[\w./-]+\.[a-z]{1,5}(?::\d+)*|[\d.:/TZ+-]+[a-z]{0,3}"
    r"|(?i:sha|md|aes|rsa|utf|base|argon|pbkdf|ed|scram-sha)-?\d+(?:[a-z]{0,2}|[:-].*)"
    r"|\$\{?[A-Z_]+\}?|[<(\[][\w -]+[>)\]]"
    r"|(?>(?:[A-Z]?[a-z]{2,}+|[A-Z]++(?![a-z])|[_./:='-])+)(?:(?<=[_-])\d+)?|[a-z_]+=[\w.-]*|\W+"
)
_LONGEST_JUDGED_VALUE = 256

compiled = functools.cache(re.compile)


def is_name(text: str) -> bool:
    return not any(character in text for character in " \t\n=/:")


@functools.lru_cache(maxsize=1024)
def secret_words(name: str) -> tuple[str, ...]:
    """The words of a name that suggests a secret; none for any other name."""
    lowered = name.lower()
    if not any(hint in lowered for hint in NAME_HINTS) or name in ("PWD", "OLDPWD", "PASS"):
        return ()
    words = tuple(word.lower() for word in compiled(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])").findall(name))
    if not words or words[0] in _DESCRIBING_FIRST_WORDS or words[-1] in DESCRIBING_LAST_WORDS:
        return ()
    last, qualifier = words[-1], words[-2] if len(words) > 1 else ""
    suggests_secret = (
        "".join(words).endswith(_SECRET_ENDINGS)
        or any(word.endswith(_SECRET_ENDINGS) for word in words)
        or "apikey" in "".join(words)
        or last in _SECRET_LAST_WORDS
        or (last == "key" and qualifier not in HARMLESS_KEYS)
        or (last == "pat" and bool(qualifier))
        or (last in ("tokens", "keys") and qualifier in ("api", "auth", "access"))
    )
    return words if suggests_secret else ()


def holds_secret(name: str, value: str, *, spaced: bool = False) -> bool:
    words = secret_words(name)
    if not words or not value or value[:16].lower().removesuffix(")") in _NOT_VALUES:
        return False
    if spaced and (value.startswith("--") or (value.startswith("-") and len(value) == 2)):
        return False  # the next flag: this one took no value
    if words[-1] in ("key", "credentials", "secrets", "auth") and not {"secret", "access", "api"} & set(words):
        if value.startswith(("/", "./", "~/")) or value.endswith((".pem", ".key", ".json")):
            return False
        if len(words) == 1 and words[0] == "key":
            return len(value) >= _SHORTEST_UNNAMED_SECRET  # sort --key=2
    return True


def looks_made_up(value: str) -> bool:
    """Whether it is neither a word nor anything else that follows one in an ordinary message."""
    return len(value) >= 6 and not compiled(_ORDINARY_VALUE).fullmatch(value[:_LONGEST_JUDGED_VALUE].rstrip(".,;:)"))


def is_set_to_secret(before: Sequence[str], name: str, value: str, *, is_command: bool) -> bool:
    """For a name and a value that are separate words. `is_command` is false for text, which may be prose."""
    name = name.rpartition("/")[2].rpartition(":")[2]  # //host/:_authToken
    if not holds_secret(name, value, spaced=True) or not compiled(r"[\w.-]++").fullmatch(name):
        return False
    commands = _SETTING_COMMANDS.intersection(word.lower() for word in before)
    is_bare_noun = name.lower() in ("key", "secret", "secrets", "auth", "credentials")  # often a subcommand
    if commands and not is_bare_noun and (is_command or ("set" in commands and commands & _CONFIG_COMMANDS)):
        return True
    is_password = secret_words(name)[-1] in PASSWORD_WORDS and name != "passwd"  # that one is given a user
    return bool(commands or is_password) and looks_made_up(value)

"""Masks secrets in command lines and logs, before anything is stored or shown.

A secret is known by its name (`--password x`), its place (`curl -u a:b`, a URL) or its shape (`ghp_...`).
Most text holds none, so each expression is compiled only after a plain substring test says that it could match.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

MASK = "[REDACTED]"

_NAME_HINTS = (
    "pass",
    "pw",
    "secret",
    "token",
    "key",
    "auth",
    "cred",
    "cookie",
    "sig",
    "bearer",
    "jwt",
    "sessionid",
    "_pat",
)
_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey", "authkey")
_SECRET_LAST_WORDS = frozenset(
    "pass pw pwd passcode passwords secrets auth authorization bearer cookie credential credentials creds jwt "  # noqa: SIM905
    "requirepass masterauth storepass keypass sshpass privatekey sessionid".split()
)
# A name with one of these words says something about a secret without holding it: --token-file, --no-password.
_DESCRIBING_LAST_WORDS = frozenset(
    "file path dir url uri endpoint name id type count limit budget usage size length ttl timeout expiry stdin fd "  # noqa: SIM905
    "env var command cmd helper store mode method policy prompt port required enabled error exception at ms".split()
)
_DESCRIBING_FIRST_WORDS = frozenset({"no", "max", "min", "num", "ask", "skip", "use", "has", "enable", "disable"})
_HARMLESS_KEYS = frozenset({"public", "pub", "sort", "cache", "primary", "foreign", "partition", "idempotency", "host"})
# Switches, and the words that start a complaint: "cannot refresh token: connection refused".
_NOT_VALUES = frozenset(
    "true false null none nil undefined yes no on off not expired invalid missing required failed error connection "  # noqa: SIM905
    "timeout unexpected unauthorized cannot { } < ) ]".split()
)
_SHORTEST_UNNAMED_SECRET = 16

# Flags that carry a secret for one program only: `-p` is a port or a PID for most others.
_MYSQL_CLIENTS = ("mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlsh", "mariadb", "mariadb-dump")
_PROGRAM_FLAGS = {
    **dict.fromkeys(
        (*_MYSQL_CLIENTS, "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "login", "twine"), ("-p",)
    ),
    **dict.fromkeys(("redis-cli", "valkey-cli", "redis-benchmark"), ("-a",)),
    **dict.fromkeys(("ldapsearch", "ldapmodify", "ldapadd"), ("-w",)),
    **dict.fromkeys(("sqlcmd", "mosquitto_pub", "mosquitto_sub", "ipmitool", "zip", "unzip"), ("-P",)),
    "smbclient": ("-U",),
    "openssl": ("-passin", "-passout"),
    "curl": ("-u", "-U", "--user", "--proxy-user", "-b"),
}

# A token starts a word, or follows a line break or space that is escaped for JSON or a URL.
_WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
# Substrings that the lower-cased text must hold, then an expression whose group 1 is kept and whose rest is masked.
_SHAPES = (
    (("private key",), r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,8}-----\n?)(?>(?:(?!\n?-----END ).)+)"),
    (
        ("://",),
        r"(://[^\s/:@\"'\[]*+(?:@[\w.-]++(?=:\d*+[^\d\s/]))?:)(?!\d++[/?#\"',])(?:[^\s/\"]+|[^\s@\"]{1,128}+)(?=@)",
    ),
    (("://",), r"(://)[\w.~%-]{16,}+(?=@|:[^\s/@]*+@)"),
    (("@tcp(",), r"((?<![\w.-])[\w.-]++:)[^\s@]{1,128}+(?=@tcp\()"),
    (("hooks",), r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]++"),
    (
        ("authorization",),
        r"(?i)(authorization\\?[\"']?[ \t]*+[:=][ \t]*+(?>(?:\[(?!REDACTED))?)\\?[\"']?+"
        r"(?>(?:(?:bearer|basic|token|digest|bot|apikey) ++)?))(?!\[REDACTED)[^\s\"'\\\]]++",
    ),
    (("cookie:",), r"(?i)((?<!\w)cookie:[ \t]*+)[^\r\n\"'\\]++"),
    (("bearer ",), r"(?i)(\bbearer ++)(?=[a-z]*+[\d._~+/-]\w|[a-z]{20})[\w.~+/=-]{8,}+"),
    (("eyj",), rf"(){_WORD_START}" r"eyJ[\w-]{6,}+\.[\w-]{6,}+\.[\w-]*+"),
    (
        ("sk-", "k_live_", "k_test_"),
        rf"(){_WORD_START}" r"(?:(?<!/)sk-|sk-(?:ant|proj)-|[sr]k_(?:live|test)_)[\w-]{16,}+",
    ),
    (("sudo -s", "-stdin"), r"(\becho [\"']?+)[^\s|\"']++(?=[\"']? ?\| ?(?:sudo -S|[^|\n]{0,200}?--password-stdin))"),
    (("/bot",), r"(/bot\d{6,12}+:)[\w-]{30,}+"),
    (
        ("password '", "identified by '"),
        r"(?i)(\b(?:with password|encrypted password|login password|identified by) ')[^'\n]++",
    ),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"()(?:gh[pousr]|github_pat)_\w{16,}+"),
    (("xox", "xapp-", "glpat-", "pypi-age"), r"()(?:xox[abeprs]-|xapp-\d|glpat-|pypi-AgE)[\w-]{10,}+"),
    (("akia", "asia"), r"()(?<![A-Z0-9])A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
    (("aiza", "ya29.", "hvs.", "sg."), rf"(){_WORD_START}" r"(?<!\.)(?:AIza|ya29\.|hvs\.|SG\.)[\w.-]{24,}+"),
    (("hf_", "npm_", "gsk_", "xai-", "whsec_"), rf"(){_WORD_START}" r"(?:hf_|npm_|gsk_|xai-|whsec_)[A-Za-z0-9]{24,}+"),
)

_ALL_HINTS = (*_NAME_HINTS, *_PROGRAM_FLAGS, *(hint for hints, _ in _SHAPES for hint in hints))

_NAME_THEN_SEPARATOR = (
    r"(?<![\w.-])(?P<name>[\w.-]++)"
    r"(?>(?P<assigns>(?P<closed>\\{0,7}[\"']\]?)?[ \t]*+(?:=>|=|:(?![:/]))(?:(?<=[=:>])(?<![\w\"']=)[ \t]++)?)"
    r"|(?P<paired>\\?\",[ \t]*+\\?\"value\\?\":[ \t]*+|>(?=[^<>\n]{1,256}+</))"  # a name and value record; XML
    r"|(?P<listed>[\"'],[ \t]*+)|[ \t]++)"
    r"(?:\[(?=\\?[\"']))?"  # a header's list of values
    r"(?!\[REDACTED\]\s)"  # so that the second pass costs little
)
_GENERATED_VALUE = r"(?=[\w+/=-]{16})(?=[\w+/=-]{0,40}?[a-zA-Z]\d++[a-zA-Z])\w[\w+/=.-]++"
_QUOTED_VALUE = r"""\\{1,7}"((?:(?!\\{1,7}")[^\n])*)|b?"((?:[^"\\\n]|\\.)*)|b?'([^'\n]*+)"""
_BARE_VALUE = r"""(?>(?:\\ |(?!\\?["'](?:[\s,;)}\]]|$)|[;,](?:\s|$))\S)+)"""
_QUERY_VALUE = r"""[^\s&#"'\\]++"""
_JSON_SCALAR = r"""(?![{\[])[^\s,}]++"""

_compiled = functools.cache(re.compile)
_Span = tuple[int, int]


def redact_text(text: str) -> str:
    """The text with each secret replaced by `[REDACTED]`. Masking it again changes nothing."""
    # One mask can change where a neighbouring value ends, so go on until nothing moves.
    for _ in range(4):
        text, before = _mask_once(text), text
        if text == before:
            break
    return text


def redact_argv(argv: Sequence[str]) -> list[str]:
    """The same arguments, in the same places, with each secret replaced by `[REDACTED]`."""
    if not any(map(" ".join(argv).lower().__contains__, _ALL_HINTS)):
        return list(argv)
    masked: list[str] = []
    program = previous = ""
    for argument in argv:
        flag, value_at = _program_flag(program, argument)
        name, equals, value = argument.partition("=")
        # A shell's script and a rewritten title are whole command lines, where a value ends at a space.
        is_script = not masked or (previous.startswith("-") and previous.endswith("c"))
        if _program_flag(program, previous)[0] == previous != "" and program not in _MYSQL_CLIENTS:
            masked.append(MASK)
            program = "" if program == "sshpass" else program
        elif previous.startswith("-") and _is_name(previous) and _holds_secret(previous, argument, spaced=True):
            masked.append(MASK)
        elif flag and value_at < len(argument):
            masked.append(argument[:value_at] + MASK)
            program = "" if program == "sshpass" else program
        elif equals and not is_script and _is_name(name) and _holds_secret(name, value):
            masked.append(f"{name}={MASK}")
        else:
            masked.append(redact_text(argument))
            if (base := argument.rpartition("/")[2]) in _PROGRAM_FLAGS:
                program = base
        previous = masked[-1]
    return masked


def _mask_once(text: str) -> str:
    lowered = text.lower()
    for hints, expression in _SHAPES:
        for hint in hints:
            if hint in lowered:
                text = _compiled(expression).sub(rf"\1{MASK}", text)
                break
    if any(hint in lowered for hint in _NAME_HINTS):
        text = _masked(text, _named_secrets(text))
    if " -" in text and any(program in text for program in _PROGRAM_FLAGS):
        text = _masked(text, _program_secrets(text))
    return text


def _masked(text: str, spans: Iterable[_Span]) -> str:
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return MASK.join([*kept, text[position:]])


def _value_span(text: str, position: int, bare: str = _BARE_VALUE) -> _Span | None:
    found = _compiled(_QUOTED_VALUE).match(text, position) or _compiled(bare).match(text, position)
    return found.span(found.lastindex or 0) if found and found[found.lastindex or 0] else None


def _named_secrets(text: str) -> Iterator[_Span]:
    position = 0
    while found := _compiled(_NAME_THEN_SEPARATOR).search(text, position):
        name, position, spaced = found["name"], found.end(), not (found["assigns"] or found["paired"])
        before = text[found.start() - 1 : found.start()]
        in_query = before in ("?", "&") and found["assigns"] == "="
        is_path = before == "/" and found["assigns"] != "="  # /etc/passwd: No such file
        if is_path:
            continue
        always = in_query and name.lower().endswith(("key", "sig", "signature"))
        if not always and not _secret_words(name):
            continue
        if span := _value_after(found, in_query=in_query):
            value = text[span[0] : span[1]]
            is_scheme = name.lower().endswith("authorization") and f" {MASK}" in text[span[0] : span[1] + 1 + len(MASK)]
            # A long value is masked unread: going through it again from each name inside it would be quadratic.
            if len(value) > 256 or (not is_scheme and (always or _holds_secret(name, value, spaced=spaced))):
                yield span
                position = span[1]


def _value_after(found: re.Match[str], *, in_query: bool) -> _Span | None:
    """Where the value that goes with a name lies, by the syntax that joins them."""
    text, position = found.string, found.end()
    if found["paired"] == ">":
        return position, text.index("</", position)
    if found["assigns"] or found["paired"] or found["name"].startswith("-"):
        in_json = found["closed"] or found["paired"]
        return _value_span(text, position, _QUERY_VALUE if in_query else _JSON_SCALAR if in_json else _BARE_VALUE)
    if found["listed"]:  # ("x-api-key", "..."), but not a list of column names
        is_pair = text.endswith(("('", '("', "(b'"), 0, found.start())
        return _value_span(text, position, "(?!)") if is_pair else None
    # After a mere space, as in prose, only something that no person would write is a secret.
    generated = _compiled(_GENERATED_VALUE).match(text, position)
    return generated.span() if generated else None


def _program_secrets(text: str) -> Iterator[_Span]:
    program, position = "", 0
    while word := _compiled(r"[^\s;|&\"'`(]++|[;|\n]|&&").search(text, position):
        position = word.end()
        flag, value_at = _program_flag(program, word[0])
        if flag:
            start = word.start() + value_at
            if program not in _MYSQL_CLIENTS:  # their bare -p prompts, and the next word is a database
                while text.startswith((" ", "\t"), start):
                    start += 1
            if span := _value_span(text, start):
                yield span
                position = span[1]
            program = "" if program == "sshpass" else program  # a later -p belongs to the command that it runs
        elif word[0] in (";", "|", "&&", "\n"):
            program = ""
        elif (base := word[0].rpartition("/")[2]) in _PROGRAM_FLAGS:
            program = base


def _program_flag(program: str, word: str) -> tuple[str, int]:
    """The secret-bearing flag that the word starts with, and where in the word its value would start."""
    for flag in _PROGRAM_FLAGS.get(program, ()):
        if word == flag or (len(flag) == 2 and word.startswith(flag)):
            return flag, len(flag)
        if word.startswith(f"{flag}="):
            return flag, len(flag) + 1
    if program == "curl" and word.startswith("-") and word.endswith("u") and not word[1:-1].strip("fsSLkvi"):
        return word, len(word)  # bundled: -sSu user:password
    return "", 0


def _is_name(text: str) -> bool:
    return not any(character in text for character in " \t\n=/:")


@functools.lru_cache(maxsize=1024)
def _secret_words(name: str) -> tuple[str, ...]:
    """The words of a name that suggests a secret; none for any other name."""
    lowered = name.lower()
    if not any(hint in lowered for hint in _NAME_HINTS) or name in ("PWD", "OLDPWD", "PASS"):
        return ()
    words = tuple(word.lower() for word in _compiled(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])").findall(name))
    if not words or words[0] in _DESCRIBING_FIRST_WORDS or words[-1] in _DESCRIBING_LAST_WORDS:
        return ()
    last, qualifier = words[-1], words[-2] if len(words) > 1 else ""
    suggests_secret = (
        "".join(words).endswith(_SECRET_ENDINGS)
        or any(word.endswith(_SECRET_ENDINGS) for word in words)
        or "apikey" in "".join(words)
        or last in _SECRET_LAST_WORDS
        or (last == "key" and qualifier not in _HARMLESS_KEYS)
        or (last == "pat" and bool(qualifier))
        or (last in ("tokens", "keys") and qualifier in ("api", "auth", "access"))
    )
    return words if suggests_secret else ()


def _holds_secret(name: str, value: str, *, spaced: bool = False) -> bool:
    words = _secret_words(name)
    if not words or not value or value[:16].lower() in _NOT_VALUES:
        return False
    if spaced and (value.startswith("--") or (value.startswith("-") and len(value) == 2)):
        return False  # the next flag: this one took no value
    if words[-1] in ("key", "credentials", "secrets", "auth") and not {"secret", "access", "api"} & set(words):
        if value.startswith(("/", "./", "~/")) or value.endswith((".pem", ".key", ".json")):
            return False
        if len(words) == 1 and words[0] == "key":
            return len(value) >= _SHORTEST_UNNAMED_SECRET  # sort --key=2
    return True

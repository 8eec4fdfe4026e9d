"""The programs and token shapes that are known, and the hints without which a text holds no secret."""

MASK = "[REDACTED]"

NAME_HINTS = (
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

# Flags that carry a secret for one program only: `-p` is a port or a PID for most others.
MYSQL_CLIENTS = ("mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlsh", "mariadb", "mariadb-dump")
PROGRAM_FLAGS = {
    **dict.fromkeys(
        (*MYSQL_CLIENTS, "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "login", "twine"), ("-p",)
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
SHAPES = (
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

ENCODED_HINTS = ("%3a", "%3d", "%5d", "%20", "%25")

ALL_HINTS = (
    *NAME_HINTS,
    "%3a",
    "%253a",
    "mysql",
    "mongo",
    *(program for program in PROGRAM_FLAGS if not program.startswith(("mysql", "mongo"))),
    *dict.fromkeys(hint for hints, _ in SHAPES for hint in hints),
)

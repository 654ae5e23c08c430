"""Credentials that can be told by their shape. Entropy is no sign: hashes and ids have as much."""

from typing import NamedTuple


class Format(NamedTuple):
    """RE2 patterns without capturing groups. A token is `start` and `rest`; the `label` before it stays visible."""

    kind: str
    start: str
    rest: str
    label: str = r"\b|\\[nrt]|%3[dD]|%20|_"


FORMATS = (
    Format("github-token", "gh[pousr]_", "[A-Za-z0-9]{36,}"),
    Format("github-token", "github_pat_", r"\w{60,}"),
    Format("gitlab-token", "gl(?:pat|dt|rt|ptt|cbt|oas)-", r"[\w-]{20,}(?:\.\w\w\.\w{9})?"),
    Format("aws-key-id", "A[KS]IA", r"[A-Z0-9]{16}\b"),
    Format("aws-secret-key", "", "[A-Za-z0-9/+]{40,}", r"""(?i:secret_?access_?key)\\?["']? *[=:] *\\?["']?"""),
    Format("aws-session-token", "", "[A-Za-z0-9/+=]{100,}", r"""(?i:session_?token)\\?["']? *[=:] *\\?["']?"""),
    Format("google-api-key", "AIza", r"[\w-]{35,}"),
    Format("google-token", r"ya29\.", r"[\w.-]{40,}"),
    Format("google-client-secret", "GOCSPX-", r"[\w-]{28,}"),
    Format("azure-key", "", "[A-Za-z0-9/+]{86}==", "AccountKey="),
    Format("digitalocean-token", "do[por]_v1_", "[0-9a-f]{64}"),
    Format("slack-token", r"(?:xox[abeprs]|xapp)-\d", "[A-Za-z0-9-]{20,}"),
    Format("slack-webhook", "", r"T\w+/B\w+/\w{20,}", r"hooks\.slack\.com/services/"),
    Format("stripe-key", "[sr]k_(?:live|test)_", "[A-Za-z0-9]{20,}"),
    Format("stripe-key", "whsec_", "[A-Za-z0-9]{32,}"),
    Format("anthropic-key", "sk-ant-", r"[\w-]{40,}"),
    Format("openai-key", "sk-(?:proj|svcacct|admin)-", r"[\w-]{40,}"),
    Format("openai-key", "sk-", "[A-Za-z0-9]{48,}"),
    Format("huggingface-token", "hf_", "[A-Za-z0-9]{34,}"),
    Format("npm-token", "npm_", "[A-Za-z0-9]{36,}"),
    Format("pypi-token", "pypi-AgE", r"[\w-]{50,}"),
    Format("docker-token", "dckr_[po]at_", r"[\w-]{27,}"),
    Format("sendgrid-key", r"SG\.", r"[\w-]{22}\.[\w-]{43,}"),
    Format("vault-token", r"hv[sbr]\.", r"[\w-]{24,}"),
    Format("tailscale-key", "tskey-", r"[a-z]+-\w+-\w{20,}"),
    Format("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
    Format("jwt", "eyJ", r"[\w-]{10,}\.eyJ[\w-]{4,}\.[\w-]{16,}"),
    Format("private-key", "", "[A-Za-z0-9/+]{43}=", "(?:PrivateKey|PresharedKey) *= *"),  # WireGuard
    # "-----BEGIN ... PRIVATE KEY" in base64, as kubeconfigs and Kubernetes secrets hold it
    Format(
        "private-key",
        "LS0tLS1CRUdJTiB(?:QUklWQVRFIEtF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NIIFBS)",
        "[A-Za-z0-9/+]{40,}=*",
    ),
)

"""Downloads from the Hugging Face Hub."""

from pathlib import Path


def download_hub_file(repo_id: str, file_name: str, revision: str | None) -> Path:
    """Returns the local path of a file on huggingface.co, and downloads it unless it is cached."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ImportError("downloading by name needs fastnlp-rs[hub]") from error
    return Path(hf_hub_download(repo_id, file_name, revision=revision))

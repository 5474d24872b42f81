"""The PyTorch engine, for the GPU. It only trains: its networks predict like any others.

Legend: tensors are (members, examples, columns), since networks of one architecture step together.
"""

from typing import TYPE_CHECKING

from hotprop.errors import SettingError
from hotprop.extras import require_library

if TYPE_CHECKING:
    import torch


def find_device(name: str) -> torch.device:
    require_library("torch", "cuda", "Training with PyTorch, as on a GPU,")
    import torch

    if name == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"  # type: ignore[no-untyped-call, unused-ignore]
        raise SettingError(
            f'device="cuda" needs an NVIDIA GPU, but PyTorch {torch.__version__} {cause}. Use device="cpu".'
        )
    return torch.device("cuda", torch.cuda.current_device())

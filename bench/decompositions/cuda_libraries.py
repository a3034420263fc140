"""Calls cuSOLVER and cuBLAS through ctypes, on PyTorch's memory and the default stream."""

import ctypes
from typing import Any, Callable

import torch
from torch import Tensor

# As cudaDataType, and as the letter in a routine's name.
DATA_TYPES = {torch.float32: 0, torch.float64: 1}
LETTERS = {torch.float32: "S", torch.float64: "D"}


def word_of(argument: Any) -> Any:
    """Linux passes an integer of any width as one 64-bit word."""
    if isinstance(argument, Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument


class Library:
    """The copy that PyTorch has loaded, or else the system's."""

    def __init__(self, prefix: str, file: str, creator: str) -> None:
        with open("/proc/self/maps", encoding="utf8") as maps:
            loaded = [line.split(maxsplit=5)[-1].strip() for line in maps if f"/{file}" in line]
        self.prefix = prefix
        self.library = ctypes.CDLL(loaded[0] if loaded else file)
        self.handle = self.create(creator)

    def create(self, creator: str) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self.bind(self.prefix + creator, ctypes.byref(made))()
        return made

    def bind(self, name: str, *arguments: Any) -> Callable[[], None]:
        """The call keeps its tensors alive."""
        if not hasattr(self.library, name):
            raise RuntimeError(f"this version has no {name}")
        function, words = getattr(self.library, name), [word_of(each) for each in arguments]

        def call(_kept: Any = arguments) -> None:
            if status := function(*words):
                raise RuntimeError(f"{name} gave status {status}")

        return call

    def routine(self, name: str, *arguments: Any) -> Callable[[], None]:
        return self.bind(self.prefix + name, self.handle, *arguments)


class Cusolver(Library):
    """Its methods give a call of a routine, with the workspace that the routine asks for."""

    def __init__(self) -> None:
        super().__init__("cusolverDn", "libcusolver.so", "Create")
        self.params = self.create("CreateParams")
        self.spaces: dict[str, Tensor] = {}

    def version(self) -> str:
        parts = [ctypes.c_int() for _ in range(3)]
        for at, part in enumerate(parts):
            self.bind("cusolverGetProperty", at, ctypes.byref(part))()
        return ".".join(str(part.value) for part in parts)

    def space(self, size: int, device: str = "cuda") -> Tensor:
        """The calls of a loop share one."""
        if device not in self.spaces or len(self.spaces[device]) < size:
            self.spaces[device] = torch.empty(size, dtype=torch.uint8, device=device)
        return self.spaces[device]

    def elements(self, name: str, before: list[Any], after: list[Any]) -> int:
        count = ctypes.c_int()
        self.routine(f"{name}_bufferSize", *before, ctypes.byref(count), *after)()
        return count.value

    def typed(self, name: str, a: Tensor, before: list[Any], info: Tensor, after: list[Any]) -> Any:
        """For the routines that have their type in their name."""
        name = LETTERS[a.dtype] + name
        count = self.elements(name, before, after)
        return self.routine(name, *before, self.space(count * a.itemsize), count, info, *after)

    def generic(self, name: str, before: list[Any], info: Tensor, after: list[Any]) -> Any:
        """For the routines whose names start with X. A routine ignores words past its own."""
        sizes = [ctypes.c_size_t(), ctypes.c_size_t()]
        self.routine(f"{name}_bufferSize", self.params, *before, *map(ctypes.byref, sizes), *after)()
        on_device, on_host = (size.value for size in sizes)
        spaces = [self.space(on_device), on_device, self.space(on_host, "cpu"), on_host]
        return self.routine(name, self.params, *before, *spaces, info, *after)

"""Names the entries of the procedure linkage table, which have no symbols, after their targets."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from perfspe.symbols.builder import Stub, TableBuilder
from perfspe.symbols.elf import ElfFile, Section, string_at
from perfspe.symbols.layout import ADDRESS_MASK, AddressMap

_HEADER_AND_ENTRY_SIZES = {"EM_AARCH64": (32, 16), "EM_ARM": (20, 12)}
_MAX_NAME_BYTES = 1023  # perf cuts longer ones
_X86_JUMP_THROUGH_GOT = rb"(?s)(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)"  # [endbr64] [bnd] jmp *disp(%rip)


def add_plt_entries(builder: TableBuilder, image: ElfFile) -> None:
    plt = image.section(b".plt")
    if plt is None or plt.type == "SHT_NOBITS":
        return
    builder.cut_at(plt.offset)
    header_size, entry_size = _sizes(image, plt)
    if not entry_size:
        return
    is_x86 = image.machine in ("EM_386", "EM_X86_64")
    targets = _jump_slot_targets(builder, image, is_x86)
    first_entry = plt.offset + header_size
    if is_x86 and (second_plt := image.section(b".plt.sec")):
        # With branch protection, calls go to .plt.sec, and .plt holds only the lazy-binding halves.
        header_size, first_entry, entry_size = plt.size, second_plt.offset, _sizes(image, second_plt)[1]
    elif targets and len(targets) * entry_size == plt.size:
        header_size, first_entry = 0, plt.offset
    if header_size:
        builder.add_stubs([Stub(plt.offset, header_size, lambda: b".plt")])
    if is_x86:
        builder.add_stubs(_got_entries(builder, image))
    builder.add_stubs(
        [_entry(first_entry + slot * entry_size, entry_size, target) for slot, target in enumerate(targets)]
    )


def _sizes(image: ElfFile, plt: Section) -> tuple[int, int]:
    size = plt.entry_size
    if image.machine in ("EM_386", "EM_X86_64") and size not in (8, 16):
        size = 8 if plt.alignment == 8 else 16
    return _HEADER_AND_ENTRY_SIZES.get(image.machine, (size, size))


def _entry(offset: int, size: int, target: Callable[[], bytes]) -> Stub:
    def name() -> bytes:
        return ((target() or b"offset_%#x" % offset) + b"@plt")[:_MAX_NAME_BYTES]

    return Stub(offset & ADDRESS_MASK, size, name)


def _target_namer(builder: TableBuilder, image: ElfFile, relocations: Section) -> Callable[[int], bytes]:
    """Returns a function from a relocation's symbol number to that symbol's name."""
    symbols = image.linked(relocations)
    name_offsets, strings = image.symbols(symbols)["name"], image.data(image.linked(symbols))

    def name(symbol: int) -> bytes:
        known = symbol < len(name_offsets)
        return builder.spelled(string_at(strings, int(name_offsets[symbol]))) if known else b""

    return name


def _jump_slot_targets(builder: TableBuilder, image: ElfFile, is_x86: bool) -> list[Callable[[], bytes]]:
    section = image.section(b".rela.plt") or image.section(b".rel.plt")
    if section is None or image.linked(section).type not in ("SHT_DYNSYM", "SHT_SYMTAB"):
        return []
    relocations, symbol_name = image.relocations(section), _target_namer(builder, image, section)
    resolvers, _ = AddressMap(image.loads).lookup_addresses(relocations.addend)

    def target(row: int) -> bytes:
        name = symbol_name(int(relocations.symbol[row]))
        return name if name or image.machine != "EM_X86_64" else builder.ifunc_name(int(resolvers[row]))

    # x86 linkers list the relocations of indirect functions last, wherever their entries are.
    rows = np.argsort(relocations.address, kind="stable").tolist() if is_x86 else range(len(resolvers))
    return [partial(target, row) for row in rows]


def _got_entries(builder: TableBuilder, image: ElfFile) -> list[Stub]:
    """Entries of .plt.got have no relocations of their own: each is known by the slot it jumps through."""
    section, dynamic = image.section(b".plt.got"), image.section(b".rela.dyn")
    if section is None or section.entry_size < 8:
        return []
    code = image.data(section)
    symbol_in_slot: dict[int, int] = {}
    symbol_name: Callable[[int], bytes] = lambda _: b""  # noqa: E731
    if dynamic and image.machine == "EM_X86_64":
        relocations, symbol_name = image.relocations(dynamic), _target_namer(builder, image, dynamic)
        named = relocations.symbol != 0
        slots, symbols = relocations.address[named].tolist(), relocations.symbol[named].tolist()
        symbol_in_slot = dict(zip(slots, symbols, strict=True))
    entries = []
    for position in range(0, len(code), section.entry_size):
        symbol = 0
        if jump := re.match(_X86_JUMP_THROUGH_GOT, code[position : position + section.entry_size]):
            slot = section.address + position + jump.end() + int.from_bytes(jump[1], "little", signed=True)
            symbol = symbol_in_slot.get(slot, 0)
        entries.append(_entry(section.offset + position, section.entry_size, partial(symbol_name, symbol)))
    return entries

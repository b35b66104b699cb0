"""Writes which fields of ONNX's messages hold which others, as a C++ table.

Usage: onnx_nesting.py FILE. src/import/onnx/census.cpp reads the result.
"""

import sys
from pathlib import Path

import onnx


def main() -> None:
    messages = [onnx.ModelProto.DESCRIPTOR]
    for message in messages:  # It grows meanwhile.
        for field in message.fields:
            if field.message_type is not None and field.message_type not in messages:
                messages.append(field.message_type)
    width = 1 + max(field.number for message in messages for field in message.fields)

    rows = ["{}"]
    for message in messages:
        held = {f.number: f.message_type.name for f in message.fields if f.message_type}
        cells = ", ".join(f"Message::{held.get(number, 'None')}" for number in range(width))
        rows.append(f"{{{cells}}}")
    names = ", ".join(message.name for message in messages)
    table = f"std::array<std::array<Message, {width}>, {len(rows)}>"
    Path(sys.argv[1]).write_text(
        f"enum class Message : uint8_t {{ None, {names} }};\n"
        f"constexpr {table} kFields{{{{{', '.join(rows)}}}}};\n"
    )


if __name__ == "__main__":
    main()

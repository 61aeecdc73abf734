import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

TOOL = Path(__file__).parents[2] / "tools" / "compare_schema.py"


def compare(*arguments):
    return subprocess.run(
        [sys.executable, TOOL, *arguments], capture_output=True, text=True, check=False
    )


def test_lists_new_changed_and_missing_parts(tmp_path):
    file = FileDescriptorProto(name="xla/executable.proto", package="xla.gpu")
    fields = file.message_type.add(name="GpuExecutableProto").field
    fields.add(name="binary", number=4, type=Field.TYPE_BYTES, label=Field.LABEL_OPTIONAL)
    fields.add(name="module_name", number=8, type=Field.TYPE_INT64, label=Field.LABEL_OPTIONAL)
    fields.add(name="novelty", number=99, type=Field.TYPE_BOOL, label=Field.LABEL_OPTIONAL)
    plugin = tmp_path / "plugin.so"
    plugin.write_bytes(bytes(300) + file.SerializeToString() + bytes(300))

    result = compare(plugin)

    assert result.returncode == 1
    assert "new field `bool novelty = 99`" in result.stdout
    assert "`int64 module_name = 8` is `string module_name = 8`" in result.stdout
    assert "xla.LiteralProto is missing" in result.stdout
    assert "binary" not in result.stdout


def test_an_unreadable_plugin_is_named(tmp_path):
    result = compare(tmp_path / "none.so")

    assert result.returncode == 2
    assert "none.so" in result.stderr

"""Arrow's two file formats: the file, which has a footer, and the stream, which has only an end mark."""

from collections.abc import Iterator

import pyarrow as pa

_FILE_MARK = b"ARROW1"
_END_MARK_SIZES = (8, 4)  # the shorter one is from before Arrow 0.15


def ipc_batches(stream: pa.NativeFile) -> pa.RecordBatchReader:
    if stream.read_at(min(len(_FILE_MARK), stream.size()), 0) == _FILE_MARK:
        file = pa.ipc.open_file(stream)
        return pa.RecordBatchReader.from_batches(file.schema, map(file.get_batch, range(file.num_record_batches)))
    stream.seek(0)
    batches = pa.ipc.open_stream(stream)
    return pa.RecordBatchReader.from_batches(batches.schema, _up_to_the_end_mark(batches, stream))


def _up_to_the_end_mark(batches: pa.RecordBatchReader, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    """PyArrow takes a stream that stops between two batches for whole, and ignores what follows an end mark."""
    end_of_rows = stream.tell()
    for batch in batches:
        end_of_rows = stream.tell()
        yield batch
    if stream.tell() - end_of_rows not in _END_MARK_SIZES:
        raise pa.ArrowInvalid("The Arrow stream has no end mark. It was cut short, or its writer was not closed.")
    if stream.tell() < stream.size():
        raise pa.ArrowInvalid("More follows the end mark of the Arrow stream. Give each stream a file of its own.")

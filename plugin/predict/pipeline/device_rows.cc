#include "predict/pipeline/device_rows.h"

#include <algorithm>
#include <exception>

#include "predict/scratch.h"
#include "runtime/buffer.h"
#include "runtime/nvtx.h"

namespace shardwood::predict {
namespace {

/// Copies `count` floats between devices, after the work that `source` has queued so far.
void Copy(Stream& source, float const* from, Stream& target, float* to, std::size_t count) {
  target.WaitFor(source);
  CopyBetween(target, to, source, from, count * sizeof(float));
}

/// Consecutive rows that one device works on.
struct DeviceChunk {
  int rank;
  RawView rows;            ///< On that device.
  float* owner_margins;    ///< The rows' margins on the owner.
  float* margins;          ///< Their margins on that device. The same, if it is the owner.
  Buffer<float> gathered;  ///< The rows as dense floats on the owner, unless they were already.
  /// These two are on that device, and are empty if it is the owner.
  Buffer<float> copied_rows;
  Buffer<float> copied_margins;
};

/// Spreads the owner's rows over the devices in waves of one chunk for each device. Only one wave's
/// buffers exist at a time, which bounds the memory.
class RowDistributor {
 public:
  RowDistributor(Job const& job, Stream& owner, Table const& rows, DeviceGroup& devices,
                 float* margins)
      : job_{job},
        owner_{owner},
        rows_{rows},
        devices_{devices},
        margins_{margins},
        launchers_(devices.Size()) {}
  RowDistributor(RowDistributor const&) = delete;
  RowDistributor& operator=(RowDistributor const&) = delete;

  /// Chunks are left only after an error. One device may then still be reading a buffer that
  /// another is about to free, so this waits for all of them.
  ~RowDistributor() {
    if (chunks_.empty()) return;
    try {
      for (int rank = 0; rank < devices_.Size(); ++rank) devices_.At(rank).Synchronize();
      owner_.Synchronize();
    } catch (std::exception const&) {  // NOLINT(bugprone-empty-catch)
      // The first failure is the one to report.
    }
  }

  /// Gives rows [begin, end) to the next device. Runs the wave once every device has a chunk.
  void AddChunk(std::size_t begin, std::size_t end) {
    auto const n_columns = rows_.Columns();
    auto const n_cells = (end - begin) * n_columns;
    auto* const owner_margins = margins_ + begin * job_.width;
    auto& chunk = chunks_.emplace_back(DeviceChunk{
        static_cast<int>(chunks_.size()), {end - begin, n_columns}, owner_margins, owner_margins});
    if (auto const* dense = AsDense(rows_)) {
      chunk.rows.dense = dense + begin * n_columns;
    } else {
      chunk.gathered = {owner_, n_cells};
      Gather(owner_, rows_, begin, end, chunk.gathered.Data());
      chunk.rows.dense = chunk.gathered.Data();
    }
    if (auto& stream = devices_.At(chunk.rank); &stream != &owner_) {
      chunk.copied_rows = {stream, n_cells};
      chunk.copied_margins = {stream, (end - begin) * job_.width};
      chunk.margins = chunk.copied_margins.Address();
      Copy(owner_, chunk.rows.dense, stream, chunk.copied_rows.Address(), n_cells);
      Copy(owner_, owner_margins, stream, chunk.margins, chunk.copied_margins.Size());
      chunk.rows.dense = chunk.copied_rows.Address();
    }
    if (chunk.rank + 1 == devices_.Size()) RunWave();
  }

  /// Runs the chunks added so far, and copies their margins back. All kernels are queued before any
  /// of those copies, so that the devices work at once.
  void RunWave() {
    for (auto const& chunk : chunks_) {
      auto& stream = devices_.At(chunk.rank);
      StreamScope const scope{stream};
      if (!launchers_[chunk.rank]) launchers_[chunk.rank] = job_.prepare(stream);
      launchers_[chunk.rank](chunk.rows, chunk.margins);
      CountRows(stream, chunk.rows.n_rows);
    }
    for (auto const& chunk : chunks_) {
      auto& stream = devices_.At(chunk.rank);
      if (&stream == &owner_) continue;
      Copy(stream, chunk.margins, owner_, chunk.owner_margins, chunk.copied_margins.Size());
      // The owner's stream makes that copy, so this stream must not free the source before it ends.
      stream.WaitFor(owner_);
    }
    chunks_.clear();
  }

 private:
  Job const& job_;
  Stream& owner_;
  Table const& rows_;
  DeviceGroup& devices_;
  float* margins_;
  std::vector<Launcher> launchers_;  ///< One for each rank, prepared on first use.
  std::vector<DeviceChunk> chunks_;
};

std::size_t RowsPerChunk(Layout const& layout, Stream& owner, Table const& rows,
                         std::size_t width) {
  constexpr std::size_t kMostBytes = std::size_t{256} << 20;  // Of values and margins.
  auto const row_bytes = (rows.Columns() + width) * sizeof(float);
  auto const& devices = layout.Devices();
  auto bytes = std::min(kMostBytes, DivRoundUp(rows.n_rows, layout.Shards().size()) * row_bytes);
  if (devices.Size() > 1 || &devices.At(0) != &owner)
    bytes = ScratchBytes(devices.Members(), bytes);
  // The owner holds the gathered rows of a whole wave.
  if (AsDense(rows) == nullptr) {
    bytes = ScratchBytes(owner.GetDevice(), bytes * devices.Size()) / devices.Size();
  }
  return DivRoundUp(bytes, row_bytes);
}

}  // namespace

void WaitForArrays(Stream& stream, ResidentCall const& call) {
  auto first_cell = DenseBlock(call.out, std::min<std::size_t>(call.rows.n_rows, 1), 1);
  first_cell.cuda_stream = call.out_cuda_stream;
  Table const out{"The result", {first_cell}};
  std::vector<Table const*> tables{&call.rows};
  if (call.base_margins) tables.push_back(&*call.base_margins);
  tables.push_back(&out);
  WaitForTables(stream, tables);
}

void PredictResident(ExecutionContext& context, Job const& margins, Placement placement,
                     ResidentCall const& call) {
  NvtxRange const nvtx{"predict device rows"};
  auto& owner = context.On(*call.owner);
  auto const n_rows = call.rows.n_rows;
  auto const n_columns = call.rows.Columns();
  if (placement.IsDefault()) placement.gpu_ids = {owner.Ordinal()};
  auto const layout = Place(context, placement, n_rows, n_columns);
  if (n_rows == 0) return;

  StreamScope const scope{owner};
  // The margins are summed in `call.out` itself, unless the link gives fewer values than there are
  // margins, as multi:softmax does.
  bool const narrows = PredictionWidth(call.link, margins.width) != margins.width;
  Buffer<float> const wide{owner, narrows ? n_rows * margins.width : 0};
  auto* const sums = narrows ? wide.Data() : call.out;
  try {
    if (call.base_margins) {
      Gather(owner, *call.base_margins, 0, n_rows, sums);
    } else {
      Repeat(owner, call.base_scores, n_rows, sums);
    }
    RowDistributor distributor{margins, owner, call.rows, layout->Devices(), sums};
    auto const chunk_rows = RowsPerChunk(*layout, owner, call.rows, margins.width);
    for (std::size_t begin = 0; begin < n_rows; begin += chunk_rows) {
      margins.check_interrupt();
      distributor.AddChunk(begin, std::min(begin + chunk_rows, n_rows));
    }
    distributor.RunWave();
    Transform(owner, call.link, sums, n_rows, margins.width, call.out);
  } catch (std::exception const&) {
    owner.Synchronize();  // The caller is about to free its arrays.
    throw;
  }
  owner.Synchronize();
}

}  // namespace shardwood::predict

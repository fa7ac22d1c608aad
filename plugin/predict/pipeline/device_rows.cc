#include "predict/pipeline/device_rows.h"

#include <algorithm>
#include <exception>

#include "runtime/buffer.h"

namespace shardwood::predict {
namespace {

/// Copies once `source` has done what it has queued.
void Copy(Stream& source, float const* from, Stream& target, float* to, std::size_t count) {
  target.WaitFor(source);
  CopyBetween(target, to, source, from, count * sizeof(float));
}

/// Some rows on the device that works on them.
struct Piece {
  int rank;
  RawView rows;
  float* home;     ///< Their margins on the owner.
  float* margins;  ///< And on that device.
  Buffer<float> gathered;
  Buffer<float> copied_rows;
  Buffer<float> copied_margins;
};

class Dealer {
 public:
  Dealer(Job const& job, ResidentCall const& call, DeviceGroup& devices, float* margins)
      : job_{job}, call_{call}, devices_{devices}, margins_{margins}, kernels_(devices.Size()) {}
  Dealer(Dealer const&) = delete;
  Dealer& operator=(Dealer const&) = delete;

  /// After a failure, one device may still be reading what another is about to free.
  ~Dealer() {
    if (pieces_.empty()) return;
    try {
      for (int rank = 0; rank < devices_.Size(); ++rank) devices_.At(rank).Synchronize();
      call_.owner->Synchronize();
    } catch (std::exception const&) {  // NOLINT(bugprone-empty-catch)
      // The first failure is the one to report.
    }
  }

  /// Gives rows [begin, end) to the next device. Work starts when each device has some.
  void RowAssignment(std::size_t begin, std::size_t end) {
    auto& owner = *call_.owner;
    auto const n_columns = call_.rows.columns.size();
    auto const n_cells = (end - begin) * n_columns;
    auto* const home = margins_ + begin * job_.width;
    auto& piece = pieces_.emplace_back(
        Piece{static_cast<int>(pieces_.size()), {end - begin, n_columns}, home, home});
    if (auto const* dense = AsDense(call_.rows)) {
      piece.rows.dense = dense + begin * n_columns;
    } else {
      piece.gathered = {owner, n_cells};
      Gather(owner, call_.rows, begin, end, piece.gathered.Data());
      piece.rows.dense = piece.gathered.Data();
    }
    if (auto& stream = devices_.At(piece.rank); &stream != &owner) {
      piece.copied_rows = {stream, n_cells};
      piece.copied_margins = {stream, (end - begin) * job_.width};
      piece.margins = piece.copied_margins.Address();
      Copy(owner, piece.rows.dense, stream, piece.copied_rows.Address(), n_cells);
      Copy(owner, home, stream, piece.margins, piece.copied_margins.Size());
      piece.rows.dense = piece.copied_rows.Address();
    }
    if (piece.rank + 1 == devices_.Size()) Work();
  }

  /// All kernels are queued before any result is awaited, so that the devices work at once.
  void Work() {
    for (auto const& piece : pieces_) {
      auto& stream = devices_.At(piece.rank);
      StreamScope const scope{stream};
      if (!kernels_[piece.rank]) kernels_[piece.rank] = job_.prepare(stream);
      kernels_[piece.rank](piece.rows, piece.margins);
      CountRows(stream, piece.rows.n_rows);
    }
    for (auto const& piece : pieces_) {
      auto& stream = devices_.At(piece.rank);
      if (&stream == call_.owner) continue;
      Copy(stream, piece.margins, *call_.owner, piece.home, piece.copied_margins.Size());
      stream.WaitFor(*call_.owner);  // Before it frees what is being copied.
    }
    pieces_.clear();
  }

 private:
  Job const& job_;
  ResidentCall const& call_;
  DeviceGroup& devices_;
  float* margins_;
  std::vector<Kernel> kernels_;
  std::vector<Piece> pieces_;
};

}  // namespace

float const* AsDense(Table const& table) {
  if (table.columns.empty() || !IsNan(table.missing)) return nullptr;
  auto const* const first = table.columns[0].data;
  auto const row_bytes = static_cast<std::int64_t>(table.columns.size() * sizeof(float));
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    auto const& column = table.columns[i];
    if (column.type != ValueType::kFloat32 || column.present != nullptr || column.n_codes > 0 ||
        (column.stride != row_bytes && table.n_rows > 1) ||
        column.data != first + i * sizeof(float)) {
      return nullptr;
    }
  }
  return reinterpret_cast<float const*>(first);
}

void PredictResident(Job const& margins, Placement placement, ResidentCall const& call) {
  constexpr std::size_t kPieceCells = std::size_t{1} << 26;
  auto& owner = *call.owner;
  auto const n_rows = call.rows.n_rows;
  auto const n_columns = call.rows.columns.size();
  if (placement.n_gpus < 0 && placement.gpu_ids.empty()) placement.gpu_ids = {owner.Ordinal()};
  auto const layout = Place(placement, n_rows, n_columns);
  if (n_rows == 0) return;

  StreamScope const scope{owner};
  bool const narrows = PredictionWidth(call.link, margins.width) != margins.width;
  Buffer<float> const wide{owner, narrows ? n_rows * margins.width : 0};
  auto* const sums = narrows ? wide.Data() : call.out;
  try {
    if (call.base_margins) {
      Gather(owner, *call.base_margins, 0, n_rows, sums);
    } else {
      Repeat(owner, call.base_scores, n_rows, sums);
    }
    Dealer dealer{margins, call, layout->Devices(), sums};
    auto const piece_rows = std::min(DivRoundUp(n_rows, layout->Shards().size()),
                                     DivRoundUp(kPieceCells, n_columns + margins.width));
    for (std::size_t begin = 0; begin < n_rows; begin += piece_rows) {
      dealer.RowAssignment(begin, std::min(begin + piece_rows, n_rows));
    }
    dealer.Work();
    Transform(owner, call.link, sums, n_rows, margins.width, call.out);
  } catch (std::exception const&) {
    owner.Synchronize();  // The caller is about to free its arrays.
    throw;
  }
  owner.Synchronize();
}

}  // namespace shardwood::predict

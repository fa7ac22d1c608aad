// `RowSource`, the interface through which the engine reads feature values in any input format.
//
// A source offers its rows in two forms. Pages are sparse rows in host memory. Chunks are read as
// dense floats, a rectangle at a time, and may lie on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/cuts.h"

namespace shardwood {

class RawMatrix;
class Stream;

/// One value of a sparse row. It has the memory layout of `xgboost::Entry`.
struct alignas(4) Entry {
  std::uint32_t column;
  float value;
};

/// Consecutive sparse rows in host memory. A row's entries ascend by column, and leave out its
/// missing values.
struct HostPage {
  std::size_t first_row;
  std::span<std::uint64_t const> offsets;  ///< Into `entries`: one a row, and then the end.
  Entry const* entries;

  [[nodiscard]] std::size_t Rows() const { return offsets.size() - 1; }
  [[nodiscard]] std::span<Entry const> Row(std::size_t row) const {
    return {entries + offsets[row], entries + offsets[row + 1]};
  }
};

/// Writes rows [begin, end) of `page` to `out` as [row][column], with NaN for what is missing.
void Densify(HostPage const& page, std::size_t begin, std::size_t end, std::size_t n_columns,
             float* out);

struct ColumnRange {
  std::size_t first;
  std::size_t count;
};

/// Consecutive rows, of which any rectangle can be read.
struct Chunk {
  std::size_t index;  ///< Its place among the chunks that the user gave. Errors name it.
  std::size_t first_row;
  std::size_t n_rows;
  /// For a chunk on a GPU, the stream that reads it. That stream has already been made to wait for
  /// the work that writes the chunk, which no other stream has. Null for a chunk in host memory.
  Stream* reader;
  /// Writes the chunk's rows [begin, end) to `out` as [row][column], with NaN for what is missing.
  ///
  /// With a `reader`, this only queues the work: `reader` must be current, and `out` must be on its
  /// device. Without one, `out` is in host memory, and several threads may call this at once.
  std::function<void(std::size_t begin, std::size_t end, ColumnRange columns, float* out)> read;
};

/// What the engine must check while it bins a source.
enum class SourceChecks : std::uint8_t {
  kNone,    ///< The values come from a DMatrix, so XGBoost has checked them.
  kValues,  ///< The user's own arrays may hold infinities and invalid category codes.
  /// As `kValues`, and the user's iterator may also give other values in each pass.
  kValuesAndPasses,
};

/// Ends the error for an infinite value. It begins with XGBoost's own words for that.
constexpr char const* kInfinityRemedy =
    "Input data contains `inf` or a value too large for float32. Replace it, or pass it as "
    "`missing`.";

class RowSource {
 public:
  virtual ~RowSource() = default;

  [[nodiscard]] virtual std::size_t Rows() const = 0;
  [[nodiscard]] virtual std::size_t Columns() const = 0;
  /// How many values are not missing. A source that has not counted them gives an upper bound.
  [[nodiscard]] virtual std::size_t Values() const = 0;
  /// One flag a column.
  [[nodiscard]] virtual std::vector<std::uint8_t> Categorical() const = 0;
  /// Visits the non-empty pages in row order. A page is valid only during its visit.
  virtual void ForEachPage(std::function<void(HostPage const&)> const& visit) const = 0;
  /// Visits the same rows as chunks, in row order. By default, each page is a chunk.
  virtual void ForEachChunk(std::function<void(Chunk const&)> const& visit) const;
  /// If the values that this source gives already lie on a matrix's shards as dense floats, this
  /// calls `visit` with them and returns true. They stay where they are until it returns.
  virtual bool VisitKeptValues(std::function<void(RawMatrix const&)> const& /*visit*/) const {
    return false;
  }
  [[nodiscard]] virtual SourceChecks ChecksNeeded() const { return SourceChecks::kNone; }
  /// Called as cells are read, for a progress bar. Binning reads each cell about twice.
  virtual void ReportProgress(std::size_t /*n_cells*/) const {}

  /// A source that is binned already, such as a QuantileDMatrix, returns its cuts, and its values
  /// are the lower edges of its bins. It refuses any `max_bin` but its own. Other sources return
  /// cuts of no features.
  [[nodiscard]] virtual Cuts ExistingCuts(int /*max_bin*/) const { return {}; }
  /// One matrix can be read in several ways, because its category codes are matched to those of a
  /// model, and its feature types can be changed. This tells those ways apart, so that what was
  /// computed from one is not reused for another.
  [[nodiscard]] virtual std::size_t EncodingHash() const { return 0; }
  /// Whether some category code differs from the one that the matrix was given.
  [[nodiscard]] virtual bool Recodes() const { return false; }
  /// For a ShardedDMatrix that promises exact results from its bins, the bins from which the values
  /// are decoded. Otherwise null. Only trees whose thresholds are among these cuts keep the
  /// promise.
  [[nodiscard]] virtual FeatureSummary const* DecodedFrom() const { return nullptr; }
  /// For a ShardedDMatrix that keeps only bins, the value that it gives for each. Otherwise empty.
  [[nodiscard]] virtual std::vector<float> ValueOfEachBin() const { return {}; }
};

}  // namespace shardwood

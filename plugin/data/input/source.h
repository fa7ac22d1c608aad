// How feature values reach the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace shardwood {

class Stream;
struct FeatureSummary;

struct alignas(4) Entry {
  std::uint32_t column;
  float value;
};

/// Consecutive rows. A row's entries ascend by column, and leave out its missing values.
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

/// Bin boundaries. A value lies in the first bin whose cut is above it, or else in the last.
/// A categorical feature has one bin for each code, and the codes are its cuts.
struct Cuts {
  std::vector<std::uint32_t> starts{0};  ///< Each feature's first bin, and then the total.
  std::vector<float> values;

  [[nodiscard]] std::size_t Features() const { return starts.size() - 1; }
  [[nodiscard]] std::uint32_t Bins(std::size_t feature) const {
    return starts[feature + 1] - starts[feature];
  }
};

struct ColumnRange {
  std::size_t first;
  std::size_t count;
};

/// Consecutive rows, of which any rectangle can be read.
struct Chunk {
  std::size_t index;  ///< As the user counts them.
  std::size_t first_row;
  std::size_t n_rows;
  Stream* owner;  ///< Null for host memory.
  /// Writes the chunk's rows [begin, end) to `out` as [row][column], with NaN for what is missing.
  /// With an owner, that is current, holds `out` and queues the work. Without one, several threads
  /// call it at once.
  std::function<void(std::size_t begin, std::size_t end, ColumnRange columns, float* out)> read;
};

/// What can be wrong with a source's values.
enum class Trust : std::uint8_t {
  kChecked,    ///< Nothing: they come from a DMatrix.
  kUnchecked,  ///< They may be infinite.
  kUnstable,   ///< They may also change from one pass to the next.
};

class RowSource {
 public:
  virtual ~RowSource() = default;

  [[nodiscard]] virtual std::size_t Rows() const = 0;
  [[nodiscard]] virtual std::size_t Columns() const = 0;
  /// How many values are not missing.
  [[nodiscard]] virtual std::size_t Values() const = 0;
  /// One flag a column.
  [[nodiscard]] virtual std::vector<std::uint8_t> Categorical() const = 0;
  /// Visits the non-empty pages in row order. A page is valid only during its visit.
  virtual void ForEachPage(std::function<void(HostPage const&)> const& visit) const = 0;
  /// The same rows, in the same way. By default, the pages.
  virtual void ForEachChunk(std::function<void(Chunk const&)> const& visit) const;
  [[nodiscard]] virtual Trust Trusted() const { return Trust::kChecked; }
  /// Told of the cells that have been read. Binning reads each about twice.
  virtual void Advance(std::size_t /*n_cells*/) const {}

  /// The cuts of a source that is binned already, whose values are its bins' lower edges.
  /// Such a source refuses any `max_bin` but its own. Other sources return no features.
  [[nodiscard]] virtual Cuts OwnCuts(int /*max_bin*/) const { return {}; }
  /// Sources of one matrix that give different values differ in this.
  [[nodiscard]] virtual std::size_t Variant() const { return 0; }
  /// Whether category codes are not those that the matrix was given.
  [[nodiscard]] virtual bool Recodes() const { return false; }
  /// Set if the values are decoded from these bins, and so must meet no other thresholds.
  [[nodiscard]] virtual FeatureSummary const* Resolution() const { return nullptr; }
};

}  // namespace shardwood

#include "api/test_switches.h"

#include <atomic>

#include "runtime/test_switches.h"

namespace shardwood::api {
namespace {

using Value = std::atomic<std::int64_t>;

Value histogram_bytes, batch_bytes, planner, marks, scatter_bytes, overlap_bytes, head_start_values;

Value* TuningNamed(std::string_view name) {
  if (name == "histogram_bytes") return &histogram_bytes;
  if (name == "batch_bytes") return &batch_bytes;
  if (name == "planner") return &planner;
  if (name == "marks") return &marks;
  if (name == "scatter_bytes") return &scatter_bytes;
  if (name == "overlap_bytes") return &overlap_bytes;
  if (name == "head_start_values") return &head_start_values;
  return nullptr;
}

template <typename Field>
void Override(Field* field, Value const& value) {
  if (auto const given = value.load(); given != 0) *field = static_cast<Field>(given);
}

}  // namespace

std::int64_t SetTestSwitch(std::string_view name, std::int64_t value) {
  if (auto* const tuning = TuningNamed(name)) return tuning->exchange(value);
  auto const which = SwitchByName(name);
  auto const old = GetSwitch(which);
  SetSwitch(which, value);
  return old;
}

Tuning CurrentTuning() {
  Tuning tuning;
  Override(&tuning.histogram_bytes, histogram_bytes);
  Override(&tuning.batch_bytes, batch_bytes);
  Override(&tuning.device_planning, planner);
  Override(&tuning.occupancy_bitmaps, marks);
  Override(&tuning.scatter_bytes, scatter_bytes);
  Override(&tuning.overlap_bytes, overlap_bytes);
  Override(&tuning.head_start_values, head_start_values);
  return tuning;
}

}  // namespace shardwood::api

#include "data/sketch.h"
#include "runtime/error.h"
namespace shardwood {
FeatureSummary Sketch(RawMatrix const&, Column<float> const&, std::vector<std::uint8_t>, int,
                      Cuts const&) {
  Fail("not built");
}
}  // namespace shardwood

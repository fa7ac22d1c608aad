// What `verbosity=2` prints for each round: where the rows are, their memory, and the times.
#pragma once

#include <chrono>
#include <sstream>

#include "data/layout/layout.h"

namespace shardwood::api {

/// Does nothing at a lower verbosity.
class RoundLog {
 public:
  RoundLog();

  /// Waits for the devices of `rows`, and gives `phase` the time since the last one ended.
  void EndPhase(char const* phase, Layout const& rows);
  void Print(int round, Layout const& rows) const;

 private:
  bool is_on_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::ostringstream phases_;
};

}  // namespace shardwood::api

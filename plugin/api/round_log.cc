#include "api/round_log.h"

#include <iomanip>
#include <utility>

#include "api/services.h"
#include "runtime/stats.h"

namespace shardwood::api {

RoundLog::RoundLog() : is_on_{LogsInfo()} {}

void RoundLog::EndPhase(char const* phase, Layout const& rows) {
  if (!is_on_) return;
  for (int rank = 0; rank < rows.Devices().Size(); ++rank) rows.Devices().At(rank).Synchronize();
  auto const now = std::chrono::steady_clock::now();
  std::chrono::duration<double, std::milli> const time = now - std::exchange(start_, now);
  phases_ << " " << phase << " " << std::fixed << std::setprecision(2) << time.count();
}

void RoundLog::Print(int round, Layout const& rows) const {
  if (!is_on_) return;
  constexpr double kMegabyte = 1e6;
  std::ostringstream line;
  line << std::fixed << std::setprecision(1) << "Shardwood round " << round << ": "
       << rows.Shards().size() << " shard(s);";
  for (int rank = 0; rank < rows.Devices().Size(); ++rank) {
    auto const& device = rows.Devices().At(rank).GetDevice();
    line << " " << rows.RowsOn(rank) << " rows " << (device.IsSpill() ? "streamed to " : "on ")
         << device.Name() << ";";
  }
  line << " " << static_cast<double>(GetStat(Stat::kBytesHeld)) / kMegabyte << " MB held, "
       << static_cast<double>(GetStat(Stat::kGpuBytesHeld)) / kMegabyte << " MB of it in GPUs; ms:";
  LogInfo(line.str() + phases_.str());
}

}  // namespace shardwood::api

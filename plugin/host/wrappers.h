// Stock objectives and metrics, wrapped so that they run on the shards for `shard_hist` boosters.
#pragma once

namespace shardwood::host {

/// Whether every registered objective and metric is wrapped. Another plugin's would not be, and
/// would need the margins on the host.
bool EverythingIsWrapped();

}  // namespace shardwood::host

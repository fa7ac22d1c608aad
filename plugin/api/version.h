// Shardwood's own version, which the build sets.
#pragma once

namespace shardwood::api {

char const* Version();

}  // namespace shardwood::api

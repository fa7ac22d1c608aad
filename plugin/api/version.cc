#include "api/version.h"

namespace shardwood::api {

char const* Version() { return SHARDWOOD_VERSION; }

}  // namespace shardwood::api

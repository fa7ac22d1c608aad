#include "collective/transport.h"

namespace shardwood {
std::unique_ptr<Transport> MakeNcclTransport(Group const&) { return nullptr; }
}  // namespace shardwood

#include "host/wrappers.h"
namespace shardwood::host {
bool EverythingIsWrapped() { return false; }
}  // namespace shardwood::host

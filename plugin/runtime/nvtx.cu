#include "runtime/nvtx.h"

#if SHARDWOOD_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

namespace shardwood {

#if SHARDWOOD_CUDA
namespace {

nvtxDomainHandle_t Domain() {
  static auto* const domain = nvtxDomainCreateA("shardwood");
  return domain;
}

}  // namespace

NvtxRange::NvtxRange(char const* name) {
  nvtxEventAttributes_t attributes{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  nvtxDomainRangePushEx(Domain(), &attributes);
}

NvtxRange::~NvtxRange() { nvtxDomainRangePop(Domain()); }
#else
NvtxRange::NvtxRange(char const* /*name*/) {}

NvtxRange::~NvtxRange() = default;
#endif

}  // namespace shardwood

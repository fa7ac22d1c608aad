#include "api/direct_call.h"

#include <utility>

namespace shardwood::api {
namespace {

thread_local DirectCall* current_call = nullptr;

}  // namespace

DirectCall::DirectCall() : outer_{std::exchange(current_call, this)} {}

DirectCall::~DirectCall() { current_call = outer_; }

DirectCall* DirectCall::Current() { return current_call; }

}  // namespace shardwood::api

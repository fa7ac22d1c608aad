#include "api/direct_call.h"

#include <utility>

namespace shardwood::api {
namespace {

thread_local DirectCall* current_call = nullptr;

}  // namespace

DirectCall::DirectCall() : outer_{std::exchange(current_call, this)} {}

DirectCall::~DirectCall() {
  Undo();
  current_call = outer_;
}

void DirectCall::Undo() {
  if (undo) std::exchange(undo, nullptr)();
}

DirectCall* DirectCall::Current() { return current_call; }

}  // namespace shardwood::api

// The CPU's loop for trees in the padded format.
//
// Walking a tree makes each row read another feature, which vector instructions do slowly. So in
// the top levels the CPU does not walk: it compares all rows of a tile with every split, and
// selects each row's node from the results. Only the levels below are walked, row by row.
#pragma once

#include <cstdint>

#include "predict/forest/padded.h"

namespace shardwood::predict::cpu {

/// A GPU keeps the two halves of a row's word together. A vector needs one half for many rows, so
/// the CPU's tile is [used feature][half][row]. This changes a split's byte offset to match.
constexpr std::uint32_t ForCpuTile(std::uint32_t split) {
  constexpr std::uint32_t kHalfBytes = sizeof(std::uint16_t);
  return (split & ~kHalfBytes) | (split & kHalfBytes) * kTileRows;
}

/// The size in bytes of the widest vectors that this CPU has: 64, 32 or 16.
int WidestVectors();

/// As `predict::AddPadded`, for splits from `ForCpuTile`. Each `vector_bytes` up to `WidestVectors`
/// gives the same bits.
void AddPadded(PaddedView const& trees, RawView const& rows, float* margins, int vector_bytes);

}  // namespace shardwood::predict::cpu

// The CPU's sort of one feature's categories at one node.
#pragma once

#include <span>

#include "tree/grow/tree_view.h"

namespace shardwood {

/// Gives the order of `std::sort`. The categories must come in rising order of their codes.
///
/// A category with no rows at the node has the key 0. Those are nearly all of them if the codes are
/// large or the node is small. They are in order already, so only the others are compared.
void SortCategoriesOnCpu(std::span<SortedCategory> categories);

}  // namespace shardwood

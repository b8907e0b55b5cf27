#pragma once

#include <gamut/ir/builder.h>

namespace gamut {

/// `rewrite`, for a pass that has studied the whole function: `replace` is also told which node it is given a copy of.
inline Function rewrite_nodes(const Function& function, const std::function<Tensor(NodeId, Tensor)>& replace) {
  NodeId id = -1;
  return rewrite(function, [&](Tensor copy) {
    while (function.nodes[++id].kind == Node::Kind::input) continue;
    return replace(id, copy);
  });
}

}  // namespace gamut

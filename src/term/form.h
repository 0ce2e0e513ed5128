// The forms that a term can take, as they are planned and stored.
#pragma once

#include <vector>

#include "kernel/kernel.h"
#include "term/axis.h"

namespace woodbury {

// The function's values at some rows of the inputs, each a regression on a few earlier ones.
struct Nodes {
  Matrix inputs;
  Index neighbours = 0;
  // The kernel's parameters under which neighbours are found.
  Vector metric;
  // Whether they are in the order of their groups and times, and regress on the last few.
  bool is_chain = false;
  // The shift in the posterior mean that is expected of the form, in posterior SDs.
  double error = 0;

  Index size() const { return inputs.rows(); }
};

// A term has its values at `nodes`, if there are any, and otherwise weights on a basis. There, a
// leaf whose inputs all have `axes` is interpolated. Any other must be a group, each of whose
// levels gets the basis anew, or the one linear leaf whose inputs multiply it.
struct Form {
  std::vector<Axis> axes;
  Nodes nodes{};

  bool has_nodes() const { return nodes.size() > 0; }
};

// One for each of the kernel's products.
using Forms = std::vector<Form>;

Forms read_forms(const Record& stored);
Record forms_record(const Forms& forms);

// With axes that have grown to reach some rows, or the nodes of forms that were grown from the same
// ones.
Forms covering(Forms forms, const ConstView& inputs);
Forms covering(Forms forms, const Forms& others);

}  // namespace woodbury

// The forms that a term can take, as they are planned and stored.
#pragma once

#include <vector>

#include "kernel/groups.h"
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

// The function's values at each of some sites, at each of some times.
struct PanelGrid {
  // With the sites and times of these rows too.
  PanelGrid covering(const ConstView& inputs) const;

  // Of the inputs: those that tell the sites apart, and the time.
  InputColumns columns;
  Index time = 0;
  // Both are in order. A site is a row of the inputs.
  Matrix sites;
  Vector times;
};

// A term has its values at `nodes` or on a `panel`, if it has either, and otherwise weights on a
// basis. There, a leaf whose inputs all have `axes` is interpolated. Any other must be a group,
// each of whose levels gets the basis anew, or the one linear leaf whose inputs multiply it.
struct Form {
  std::vector<Axis> axes;
  Nodes nodes{};
  PanelGrid panel{};

  bool has_nodes() const { return nodes.size() > 0; }
  bool is_panel() const { return panel.times.size() > 0; }
  // Whether it has many weights, with a sparse precision.
  bool is_sparse() const { return has_nodes() || is_panel(); }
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

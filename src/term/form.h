// The form that a term takes: the inputs along which its function has a basis.
#pragma once

#include "kernel/kernel.h"
#include "term/axis.h"

namespace woodbury {

// A leaf whose inputs all have axes is interpolated. Otherwise it must be a group, each of whose
// levels gets the basis anew, or the one linear leaf whose inputs multiply it.
using Form = std::vector<Axis>;
// One for each of the kernel's products.
using Forms = std::vector<Form>;

// With none stored, each product is one of effects, and has no axes.
Forms read_forms(const Kernel& kernel, const Record& stored);
Record forms_record(const Forms& forms);

// Grown to reach some rows, or the nodes of forms that were grown from the same ones.
Forms covering(Forms forms, const ConstView& inputs);
Forms covering(Forms forms, const Forms& others);

}  // namespace woodbury

#include "term/form.h"

#include "support/rows.h"
#include "term/basis.h"
#include "term/graph.h"
#include "term/nodes.h"
#include "term/panel.h"

namespace woodbury {
namespace {

Forms within_limit(Forms forms) {
  for (const Form& form : forms) {
    double nodes = 1;
    for (const Axis& axis : form.axes) nodes *= static_cast<double>(axis.size());
    if (nodes > kMostGrownNodes) throw Refusal("large_grid");
  }
  return forms;
}

}  // namespace

PanelGrid PanelGrid::covering(const ConstView& inputs) const {
  require(inputs.cols() == sites.cols(), "the sites must have the inputs' columns");
  const Matrix all = stacked(sites, inputs);
  const std::vector<double> own = distinct_values(join(times, inputs.col(time)));
  return {columns, time, take_rows(all, distinct_rows(all, columns, all.rows())),
          ConstVectorMap(own.data(), length(own))};
}

void add_terms(const Kernel& kernel, Index product, const Form& form, Terms& terms) {
  if (form.has_nodes()) {
    terms.push_back(node_term(only_product(kernel, product), product, form.nodes));
  } else if (form.is_panel()) {
    terms.push_back(panel_term(only_product(kernel, product), product, form.panel));
  } else if (form.axes.empty() && has_graph_form(kernel, kernel.products()[product])) {
    add_graph_terms(kernel, product, terms);
  } else {
    add_basis_terms(kernel, product, form.axes, terms);
  }
}

Terms make_terms(const Kernel& kernel, const Forms& forms) {
  require(!forms.empty() && forms.size() == kernel.products().size(),
          "each kernel product must have a form");
  Terms terms;
  for (Index k = 0; k < length(forms); ++k) add_terms(kernel, k, forms[k], terms);
  return terms;
}

// A basis is stored as the list of its axes.
Forms read_forms(const Record& stored) {
  Forms forms;
  for (const auto& [name, own] : stored.fields()) {
    Form& form = forms.emplace_back();
    if (own["nodes"].present()) {
      form.nodes = {own["nodes"].matrix(), own["neighbours"].count(), own["metric"].vector(),
                    own["is_chain"].flag(), own["error"].number()};
    } else if (own["sites"].present()) {
      const PanelGrid& panel = form.panel = {own["columns"].positions(), own["time"].count() - 1,
                                             own["sites"].matrix(), own["times"].vector()};
      const auto exists = [&](Index column) { return column >= 0 && column < panel.sites.cols(); };
      require(panel.sites.rows() > 0 && exists(panel.time) &&
                  std::all_of(panel.columns.begin(), panel.columns.end(), exists),
              "the sites must have the inputs' columns");
    } else {
      for (const Record::Field& axis : own.fields()) form.axes.emplace_back(axis.second);
    }
  }
  return forms;
}

Record forms_record(const Forms& forms) {
  std::vector<Record::Field> all;
  for (const auto& [axes, nodes, panel] : forms) {
    std::vector<Record::Field> own;
    if (nodes.size() > 0) {
      own = {{"nodes", nodes.inputs},
             {"neighbours", static_cast<int>(nodes.neighbours)},
             {"metric", nodes.metric},
             {"is_chain", nodes.is_chain},
             {"error", nodes.error}};
    } else if (panel.times.size() > 0) {
      own = {{"sites", panel.sites},
             {"times", panel.times},
             {"columns", Record::of_positions(panel.columns)},
             {"time", static_cast<int>(panel.time + 1)}};
    }
    for (const Axis& axis : axes) own.emplace_back("", axis.record());
    all.emplace_back("", Record::list(std::move(own)));
  }
  return Record::list(std::move(all));
}

Forms covering(Forms forms, const ConstView& inputs) {
  for (Form& form : forms) {
    if (form.is_panel()) form.panel = form.panel.covering(inputs);
    for (Axis& axis : form.axes) {
      require(axis.column() < inputs.cols(), "an axis must have its input");
      axis = axis.covering(inputs.col(axis.column()));
    }
  }
  return within_limit(std::move(forms));
}

Forms covering(Forms forms, const Forms& others) {
  require(forms.size() == others.size(), "the sums must match the grid");
  for (Index number = 0; number < length(forms); ++number) {
    std::vector<Axis>& axes = forms[number].axes;
    const std::vector<Axis>& wider = others[number].axes;
    require(axes.size() == wider.size(), "the sums must match the grid");
    for (Index k = 0; k < length(axes); ++k) axes[k] = axes[k].covering(wider[k].nodes());
  }
  return within_limit(std::move(forms));
}

}  // namespace woodbury

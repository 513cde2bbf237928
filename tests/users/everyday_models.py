"""Ten models in the styles that people write, with no thought of training. Each is built from its costs."""

import pyomo.environ as pyo


def diet(cost):
    """Immutable Params throughout, and a food that the menu lists but the objective leaves out."""
    m = pyo.ConcreteModel()
    m.F = pyo.Set(initialize=["oat meal", "milk", "beans", "water"])
    m.N = pyo.Set(initialize=["protein", "iron"])
    m.c = pyo.Param(m.F, initialize=cost, within=pyo.Reals)
    content = {("oat meal", "protein"): 4, ("oat meal", "iron"): 2, ("milk", "protein"): 8, ("beans", "iron"): 5}
    m.a = pyo.Param(m.F, m.N, initialize=content, default=0)
    m.x = pyo.Var(m.F, within=pyo.NonNegativeIntegers)
    m.cost = pyo.Objective(rule=lambda m: sum(m.c[f] * m.x[f] for f in m.F if f != "water"))
    m.need = pyo.Constraint(m.N, rule=lambda m, n: pyo.inequality(10, sum(m.a[f, n] * m.x[f] for f in m.F), 30))
    m.volume = pyo.Constraint(expr=sum(m.x[f] for f in m.F) <= 5)
    return m


def transport(cost):
    """A price for every pair, of which only some are lanes."""
    supply, demand = {"Cork": 35, "Sligo": 60}, {"Bray": 32.5, "Ennis": 30, "Naas": 27.5}
    m = pyo.ConcreteModel()
    m.plants, m.markets = pyo.Set(initialize=list(supply)), pyo.Set(initialize=list(demand))
    m.lanes = pyo.Set(within=m.plants * m.markets, initialize=[pair for pair in cost if pair != ("Cork", "Naas")])
    m.rate = pyo.Param(m.plants, m.markets, initialize=cost, mutable=True)
    m.ship = pyo.Var(m.lanes, within=pyo.NonNegativeReals)
    m.supply = pyo.Constraint(m.plants, rule=lambda m, p: sum(m.ship[p, :]) <= supply[p])
    m.demand = pyo.Constraint(m.markets, rule=lambda m, k: sum(m.ship[:, k]) >= demand[k])
    m.freight = pyo.Objective(expr=pyo.quicksum(m.rate[lane] * m.ship[lane] / 1000 for lane in m.lanes))
    return m


def p_median(cost):
    """Distances in a dict, over RangeSets."""
    m = pyo.ConcreteModel()
    m.sites, m.clients = pyo.RangeSet(3), pyo.RangeSet(2)
    m.serve = pyo.Var(m.sites, m.clients, bounds=(0.0, 1.0))
    m.open = pyo.Var(m.sites, within=pyo.Binary)
    m.distance = pyo.Objective(expr=pyo.sum_product(cost, m.serve, index=m.serve.index_set()))
    m.rows = pyo.ConstraintList()
    for client in m.clients:
        m.rows.add(sum(m.serve[site, client] for site in m.sites) == 1)
        for site in m.sites:
            m.rows.add(m.serve[site, client] - m.open[site] <= 0)
    m.p = pyo.Constraint(expr=pyo.summation(m.open) == 1)
    return m


def network_flow(cost):
    """Uncapacitated arcs with a cycle, along which a negative cost sends the flow to infinity."""
    m = pyo.ConcreteModel()
    m.arcs = pyo.Set(initialize=list(cost), dimen=2)
    m.flow = pyo.Var(m.arcs, within=pyo.NonNegativeReals)

    @m.Constraint(["s", "a", "b", "t"])
    def balance(m, node):
        if node == "t":
            return pyo.Constraint.Skip
        return sum(m.flow[node, :]) - sum(m.flow[:, node]) == (4 if node == "s" else 0)

    @m.Objective()
    def tolls(m):
        return sum(toll * m.flow[arc] for arc, toll in cost.items())

    return m


def knapsack(cost):
    """Plain numbers on scalar Vars, maximised."""
    m = pyo.ConcreteModel()
    m.hammer, m.wrench, m.towel = (pyo.Var(within=pyo.Binary) for _ in range(3))
    worth = cost["hammer"] * m.hammer + m.wrench * cost["wrench"] + cost["towel"] * m.towel
    m.worth = pyo.Objective(expr=worth, sense=pyo.maximize)
    m.weight = pyo.Constraint(expr=5 * m.hammer + 7 * m.wrench + 3 * m.towel <= 10)
    return m


def warehouse_location(cost):
    """The objective is a variable, which an equality defines."""
    rent = {"Harlingen": 2, "Memphis": 3}
    m = pyo.ConcreteModel()
    m.W, m.C = pyo.Set(initialize=list(rent)), pyo.Set(initialize=["NYC", "LA"])
    m.d = pyo.Param(m.W, m.C, initialize=cost, mutable=True)
    m.x = pyo.Var(m.W, m.C, within=pyo.UnitInterval)
    m.y = pyo.Var(m.W, within=pyo.Binary)
    m.total = pyo.Var(within=pyo.NonNegativeReals)
    m.served = pyo.Constraint(m.C, rule=lambda m, c: sum(m.x[:, c]) == 1)
    m.if_open = pyo.Constraint(m.W, m.C, rule=lambda m, w, c: m.x[w, c] <= m.y[w])
    m.sum_up = pyo.Constraint(expr=m.total == pyo.summation(m.d, m.x) + sum(rent[w] * m.y[w] for w in m.W))
    m.goal = pyo.Objective(expr=m.total)
    return m


def lot_sizing(cost):
    """A Block for each period, with its own price."""
    demand = {1: 5, 2: 7, 3: 4}
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(3)

    @m.Block(m.T)
    def period(b, t):
        b.price = pyo.Param(initialize=cost[f"period[{t}].price"], mutable=True)
        b.setup = pyo.Var(within=pyo.Binary)
        b.make, b.before, b.after = (pyo.Var(within=pyo.NonNegativeReals) for _ in range(3))
        b.balance = pyo.Constraint(expr=b.after == b.before + b.make - demand[t])
        b.capacity = pyo.Constraint(expr=b.make <= 12 * b.setup)
        b.spend = pyo.Expression(expr=b.price * b.make + 4.6 * b.setup + 0.7 * b.after)

    m.period[1].before.fix(1)
    m.carry = pyo.Constraint([2, 3], rule=lambda m, t: m.period[t].before == m.period[t - 1].after)
    m.goal = pyo.Objective(expr=sum(m.period[:].spend))
    return m


def blending(cost):
    """Costs in a dict, inside an equality that defines the total."""
    strength = {"A": 0.045, "B": 0.037, "W": 0.0}
    m = pyo.ConcreteModel()
    m.x = pyo.Var(strength.keys(), domain=pyo.NonNegativeReals)
    m.total = pyo.Var()
    m.bill = pyo.Constraint(expr=sum(cost[k] * m.x[k] for k in cost) == m.total)
    m.volume = pyo.Constraint(expr=sum(m.x[k] for k in cost) == 100)
    m.strength = pyo.Constraint(expr=sum(m.x[k] * (strength[k] - 0.04) for k in cost) == 0)
    m.goal = pyo.Objective(expr=m.total)
    return m


def procurement(cost):
    """Two price Params, a discount on one, and a Suffix for the duals."""
    m = pyo.ConcreteModel()
    m.parts = pyo.Set(initialize=["bolt", "nut"])
    m.spot = pyo.Param(m.parts, initialize=lambda m, part: cost[f"spot[{part}]"], mutable=True)
    m.contract = pyo.Param(initialize=cost["contract"], mutable=True)
    m.discount = pyo.Param(initialize=0.1, mutable=True)
    m.bought = pyo.Var(m.parts, bounds=(0, 8))
    m.called = pyo.Var(m.parts, bounds=(0, None))
    m.need = pyo.Constraint(m.parts, rule=lambda m, part: m.bought[part] + m.called[part] == 8)
    m.quota = pyo.Constraint(expr=(2, sum(m.called.values()), 10))
    m.goal = pyo.Objective(expr=pyo.summation(m.spot, m.bought) + (1 - m.discount) * m.contract * sum(m.called[:]))
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return m


def energy_system(cost):
    """A chain of totals: each hour's bill, their sum, and the profit."""
    load = [3, 5, 4]
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(0, 2)
    m.price = pyo.Param(m.T, initialize=cost, mutable=True)
    m.grid, m.diesel = pyo.Var(m.T, bounds=(-2, 8)), pyo.Var(m.T, bounds=(0, 2))
    m.stored = pyo.Var(m.T, bounds=(0, 3))
    m.bill, m.total, m.profit = pyo.Var(m.T), pyo.Var(), pyo.Var()

    @m.Constraint(m.T)
    def balance(m, t):
        return m.stored[t] == (0.9 * m.stored[t - 1] if t else 0) + m.grid[t] + m.diesel[t] - load[t]

    m.hourly = pyo.Constraint(m.T, rule=lambda m, t: m.bill[t] == m.price[t] * m.grid[t] + 6.5 * m.diesel[t])
    m.daily = pyo.Constraint(expr=m.total - sum(m.bill.values()) == 0)
    m.margin = pyo.Constraint(expr=m.profit + m.total == 9 * sum(load))
    m.goal = pyo.Objective(expr=m.profit, sense=pyo.maximize)
    return m

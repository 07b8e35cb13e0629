"""The models that have names."""

FORMULAS = {
    "exp": "a*exp(b*x)",
    "power": "a*x^b",
    "log": "a + b*log(x)",
    "gaussian": "a*exp(-(x - mu)^2/(2*sigma^2)) + c",
    "lorentzian": "a/(1 + ((x - x0)/gamma)^2) + c",
    "sine": "a*sin(omega*x + phi) + c",
    "decay": "a*exp(-x/tau) + c",
    "logistic": "L/(1 + exp(-k*(x - x0)))",
    "4pl": "d + (a - d)/(1 + (x/c)^b)",
    "michaelis-menten": "vmax*x/(km + x)",
}
LOG_TRANSFORMED = ("exp", "power")
POLYNOMIAL = ("line", "origin", "poly")

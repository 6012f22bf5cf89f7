"""The works that a methods paragraph cites."""

# By the words that cite each in the text.
_WORKS = {
    "Akaike 1974": "Akaike, H. (1974). A new look at the statistical model identification. "
    "IEEE Transactions on Automatic Control, 19, 716–723.",
    "Bartlett 1937": "Bartlett, M. S. (1937). Properties of sufficiency and statistical tests. "
    "Proceedings of the Royal Society of London A, 160, 268–282.",
    "Bartlett 1938": "Bartlett, M. S. (1938). Further aspects of the theory of multiple "
    "regression. Mathematical Proceedings of the Cambridge Philosophical Society, 34, 33–40.",
    "Bates and Watts 1988": "Bates, D. M. and Watts, D. G. (1988). Nonlinear Regression Analysis "
    "and Its Applications. Wiley.",
    "Besag and Clifford 1991": "Besag, J. and Clifford, P. (1991). Sequential Monte Carlo "
    "p-values. Biometrika, 78, 301–304.",
    "Bell and McCaffrey 2002": "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in "
    "standard errors for linear regression with multi-stage samples. Survey Methodology, 28, "
    "169–181.",
    "Blomberg et al. 2003": "Blomberg, S. P., Garland, T. and Ives, A. R. (2003). Testing for "
    "phylogenetic signal in comparative data: behavioral traits are more labile. Evolution, 57, "
    "717–745.",
    "Chernick and Liu 2002": "Chernick, M. R. and Liu, C. Y. (2002). The saw-toothed behavior of "
    "power versus sample size and software solutions: single binomial proportion using exact "
    "methods. The American Statistician, 56, 149–155.",
    "Chung and Romano 2013": "Chung, E. and Romano, J. P. (2013). Exact and asymptotically robust "
    "permutation tests. Annals of Statistics, 41, 484–507.",
    "Crainiceanu and Ruppert 2004": "Crainiceanu, C. M. and Ruppert, D. (2004). Likelihood ratio "
    "tests in linear mixed models with one variance component. Journal of the Royal Statistical "
    "Society B, 66, 165–185.",
    "Kubinec 2023": "Kubinec, R. (2023). Ordered beta regression: a parsimonious, well-fitting "
    "model for continuous data with lower and upper bounds. Political Analysis, 31, 519–536.",
    "Vecchia 1988": "Vecchia, A. V. (1988). Estimation and model identification for continuous "
    "spatial processes. Journal of the Royal Statistical Society B, 50, 297–312.",
    "Wood 2017": "Wood, S. N. (2017). Generalized Additive Models: An Introduction with R, 2nd "
    "edition. Chapman & Hall/CRC.",
    "Cox 1972": "Cox, D. R. (1972). Regression models and life-tables. Journal of the Royal "
    "Statistical Society B, 34, 187–220.",
    "Cordeiro 1983": "Cordeiro, G. M. (1983). Improved likelihood ratio statistics for generalized "
    "linear models. Journal of the Royal Statistical Society B, 45, 404–413.",
    "DiCiccio and Romano 2017": "DiCiccio, C. J. and Romano, J. P. (2017). Robust permutation "
    "tests for correlation and regression coefficients. Journal of the American Statistical "
    "Association, 112, 1211–1220.",
    "Dunn 1964": "Dunn, O. J. (1964). Multiple comparisons using rank sums. Technometrics, 6, "
    "241–252.",
    "Dunnett 1955": "Dunnett, C. W. (1955). A multiple comparison procedure for comparing several "
    "treatments with a control. Journal of the American Statistical Association, 50, 1096–1121.",
    "Dunnett 1980": "Dunnett, C. W. (1980). Pairwise multiple comparisons in the unequal variance "
    "case. Journal of the American Statistical Association, 75, 796–800.",
    "Efron 1977": "Efron, B. (1977). The efficiency of Cox's likelihood function for censored "
    "data. Journal of the American Statistical Association, 72, 557–565.",
    "Felsenstein 1985": "Felsenstein, J. (1985). Phylogenies and the comparative method. "
    "American Naturalist, 125, 1–15.",
    "Fogarty 2021": "Fogarty, C. B. (2021). Prepivoted permutation tests. arXiv:2102.04423.",
    "Games and Howell 1976": "Games, P. A. and Howell, J. F. (1976). Pairwise multiple comparison "
    "procedures with unequal n's and/or variances: a Monte Carlo study. Journal of Educational "
    "Statistics, 1, 113–125.",
    "Grambsch and Therneau 1994": "Grambsch, P. M. and Therneau, T. M. (1994). Proportional "
    "hazards tests and diagnostics based on weighted residuals. Biometrika, 81, 515–526.",
    "Henderson 1976": "Henderson, C. R. (1976). A simple method for computing the inverse of a "
    "numerator relationship matrix used in prediction of breeding values. Biometrics, 32, 69–83.",
    "Knapp and Hartung 2003": "Knapp, G. and Hartung, J. (2003). Improved tests for a random "
    "effects meta-regression with a single covariate. Statistics in Medicine, 22, 2693–2710.",
    "Gunel and Dickey 1974": "Gunel, E. and Dickey, J. (1974). Bayes factors for independence in "
    "contingency tables. Biometrika, 61, 545–557.",
    "Halekoh and Højsgaard 2014": "Halekoh, U. and Højsgaard, S. (2014). A Kenward-Roger "
    "approximation and parametric bootstrap methods for tests in linear mixed models: the R "
    "package pbkrtest. Journal of Statistical Software, 59(9), 1–32.",
    "Hansen 1997": "Hansen, T. F. (1997). Stabilizing selection and the comparative analysis of "
    "adaptation. Evolution, 51, 1341–1351.",
    "Hodges and Lehmann 1963": "Hodges, J. L. and Lehmann, E. L. (1963). Estimates of location "
    "based on rank tests. Annals of Mathematical Statistics, 34, 598–611.",
    "Holm 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics, 6, 65–70.",
    "Hurvich and Tsai 1989": "Hurvich, C. M. and Tsai, C.-L. (1989). Regression and time series "
    "model selection in small samples. Biometrika, 76, 297–307.",
    "Janssen 1997": "Janssen, A. (1997). Studentized permutation tests for non-i.i.d. hypotheses "
    "and the generalized Behrens-Fisher problem. Statistics & Probability Letters, 36, 9–21.",
    "Jeffreys 1961": "Jeffreys, H. (1961). Theory of Probability, 3rd edition. Oxford University "
    "Press.",
    "Johansen 1980": "Johansen, S. (1980). The Welch-James approximation to the distribution of "
    "the residual sum of squares in a weighted linear regression. Biometrika, 67, 85–92.",
    "Kaplan and Meier 1958": "Kaplan, E. L. and Meier, P. (1958). Nonparametric estimation from "
    "incomplete observations. Journal of the American Statistical Association, 53, 457–481.",
    "Kass and Raftery 1995": "Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of "
    "the American Statistical Association, 90, 773–795.",
    "MacKinnon and White 1985": "MacKinnon, J. G. and White, H. (1985). Some "
    "heteroskedasticity-consistent covariance matrix estimators with improved finite sample "
    "properties. Journal of Econometrics, 29, 305–325.",
    "Mantel 1966": "Mantel, N. (1966). Evaluation of survival data and two new rank order "
    "statistics arising in its consideration. Cancer Chemotherapy Reports, 50, 163–170.",
    "Kenward and Roger 1997": "Kenward, M. G. and Roger, J. H. (1997). Small sample inference for "
    "fixed effects from restricted maximum likelihood. Biometrics, 53, 983–997.",
    "Kramer 1956": "Kramer, C. Y. (1956). Extension of multiple range tests to group means with "
    "unequal numbers of replications. Biometrics, 12, 307–310.",
    "Koopman 1984": "Koopman, P. A. R. (1984). Confidence intervals for the ratio of two binomial "
    "proportions. Biometrics, 40, 513–517.",
    "Levy 1978": "Levy, K. J. (1978). Some empirical power results associated with Welch's robust "
    "analysis of variance technique. Journal of Statistical Computation and Simulation, 8, 43–48.",
    "Miettinen and Nurminen 1985": "Miettinen, O. and Nurminen, M. (1985). Comparative analysis of "
    "two rates. Statistics in Medicine, 4, 213–226.",
    "Nakagawa et al. 2017": "Nakagawa, S., Johnson, P. C. D. and Schielzeth, H. (2017). The "
    "coefficient of determination R² and intra-class correlation coefficient from generalized "
    "linear mixed-effects models revisited and expanded. Journal of the Royal Society Interface, "
    "14, 20170213.",
    "Nelder 1954": "Nelder, J. A. (1954). The interpretation of negative components of variance. "
    "Biometrika, 41, 544–548.",
    "Pagel 1999": "Pagel, M. (1999). Inferring the historical patterns of biological evolution. "
    "Nature, 401, 877–884.",
    "Neuhaus 1993": "Neuhaus, G. (1993). Conditional rank tests for the two-sample problem under "
    "random censorship. Annals of Statistics, 21, 1760–1779.",
    "Ripatti and Palmgren 2000": "Ripatti, S. and Palmgren, J. (2000). Estimation of multivariate "
    "frailty models using penalized partial likelihood. Biometrics, 56, 1016–1022.",
    "Pinheiro and Bates 2000": "Pinheiro, J. C. and Bates, D. M. (2000). Mixed-Effects Models in S "
    "and S-PLUS. Springer.",
    "Rocke 1989": "Rocke, D. M. (1989). Bootstrap Bartlett adjustment in seemingly unrelated "
    "regression. Journal of the American Statistical Association, 84, 598–601.",
    "Satterthwaite 1946": "Satterthwaite, F. E. (1946). An approximate distribution of estimates "
    "of variance components. Biometrics Bulletin, 2, 110–114.",
    "Šidák 1967": "Šidák, Z. (1967). Rectangular confidence regions for the means of multivariate "
    "normal distributions. Journal of the American Statistical Association, 62, 626–633.",
    "Stram and Lee 1994": "Stram, D. O. and Lee, J. W. (1994). Variance components testing in the "
    "longitudinal mixed effects model. Biometrics, 50, 1171–1177.",
    "Welch 1947": "Welch, B. L. (1947). The generalization of “Student's” problem when several "
    "different population variances are involved. Biometrika, 34, 28–35.",
    "Welch 1951": "Welch, B. L. (1951). On the comparison of several mean values: an alternative "
    "approach. Biometrika, 38, 330–336.",
    "Bandos et al. 2005": "Bandos, A. I., Rockette, H. E. and Gur, D. (2005). A permutation test "
    "sensitive to differences in areas for comparing ROC curves from a paired design. Statistics "
    "in Medicine, 24, 2873–2893.",
    "Brunner and Munzel 2000": "Brunner, E. and Munzel, U. (2000). The nonparametric "
    "Behrens-Fisher problem: asymptotic theory and a small-sample approximation. Biometrical "
    "Journal, 42, 17–25.",
    "Clopper and Pearson 1934": "Clopper, C. J. and Pearson, E. S. (1934). The use of confidence "
    "or fiducial limits illustrated in the case of the binomial. Biometrika, 26, 404–413.",
    "DeLong et al. 1988": "DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). "
    "Comparing the areas under two or more correlated receiver operating characteristic curves: a "
    "nonparametric approach. Biometrics, 44, 837–845.",
    "Hanley and McNeil 1982": "Hanley, J. A. and McNeil, B. J. (1982). The meaning and use of the "
    "area under a receiver operating characteristic (ROC) curve. Radiology, 143, 29–36.",
    "Lazar 2003": "Lazar, N. A. (2003). Bayesian empirical likelihood. Biometrika, 90, 319–326.",
    "Neubert and Brunner 2007": "Neubert, K. and Brunner, E. (2007). A studentized permutation "
    "test for the non-parametric Behrens-Fisher problem. Computational Statistics & Data "
    "Analysis, 51, 5192–5204.",
    "Owen 2001": "Owen, A. B. (2001). Empirical Likelihood. Chapman & Hall/CRC.",
    "Pepe 2003": "Pepe, M. S. (2003). The Statistical Evaluation of Medical Tests for "
    "Classification and Prediction. Oxford University Press.",
    "Youden 1950": "Youden, W. J. (1950). Index for rating diagnostic tests. Cancer, 3, 32–35.",
}


class Cited(str):
    """The description of a method, which knows the works that it draws on."""

    works: tuple[str, ...]
    in_a_paper: str


def cited(text: str, *works: str, in_a_paper: str = "") -> Cited:
    """By default, a paper gives the text and then the works."""
    found = Cited(text)
    found.works, found.in_a_paper = works, in_a_paper or "; ".join([text, *works])
    return found


class Bibliography:
    """Collects the works as a text cites them."""

    def __init__(self) -> None:
        self._cited: set[str] = set()

    def cite(self, work: str) -> str:
        self._cited.add(work)
        return work

    def method(self, text: str) -> str:
        """As a paper words it."""
        if not isinstance(text, Cited):
            return text
        self._cited.update(text.works)
        return text.in_a_paper

    def references(self) -> list[str]:
        return [_WORKS[work] for work in sorted(self._cited)]

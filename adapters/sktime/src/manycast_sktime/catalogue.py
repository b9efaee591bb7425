"""The names of sktime's forecasters, so that they can be listed without importing sktime."""

_GROUPS = {
    "A simple rule, such as the last value or the mean.": "NaiveForecaster DummyGlobalForecaster",
    "Exponential smoothing.": """AutoETS ExponentialSmoothing BATS TBATS
        StatsForecastAutoCES StatsForecastAutoETS StatsForecastAutoTBATS""",
    "The Theta method.": "ThetaForecaster ThetaModularForecaster StatsForecastAutoTheta",
    "An autoregression or ARIMA model.": """ARARForecaster ARDL ARIMA AutoARIMA AutoREG SARIMAX
        StatsForecastAutoARIMA StatsModelsARIMA""",
    "An autoregression or factor model of all series together.": """DynamicFactor VAR VARMAX
        VARReduce VECM""",
    "A model of the variance of returns around zero.": """ARCH StatsForecastARCH
        StatsForecastGARCH""",
    "A model of intermittent demand.": "Croston TSB StatsForecastADIDA",
    "A curve fitted over time.": """ArpsExponential ArpsHarmonic ArpsHyperbolic
        PolynomialTrendForecaster ProphetPiecewiseLinearTrendForecaster SplineTrendForecaster
        TrendForecaster""",
    "A model of trend and season as separate parts.": """GreykiteForecaster HierarchicalProphet
        NeuralProphet Prophet Prophetverse STLForecaster StatsForecastMSTL UnobservedComponents""",
    "A regressor on lags or covariates.": """DartsLinearRegressionModel DartsRegressionModel
        DartsXGBModel DirRecTabularRegressionForecaster DirRecTimeSeriesRegressionForecaster
        DirectReductionForecaster DirectTabularRegressionForecaster
        DirectTimeSeriesRegressionForecaster HyperTreeARForecaster HyperTreeNetARForecaster
        MCRecursiveProbaReductionForecaster MultioutputTabularRegressionForecaster
        MultioutputTimeSeriesRegressionForecaster RecursiveReductionForecaster
        RecursiveTabularRegressionForecaster RecursiveTimeSeriesRegressionForecaster
        SkforecastAutoreg SkforecastRecursive YfromX""",
    "A neural network.": """CINNForecaster ConvTimeNetForecaster ESRNNForecaster
        LTSFDLinearForecaster LTSFLinearForecaster LTSFNLinearForecaster LTSFTransformerForecaster
        NeuralForecastDilatedRNN NeuralForecastGRU NeuralForecastLSTM NeuralForecastRNN
        NeuralForecastTCN PatchTSTForecaster PyKANForecaster PytorchForecastingDeepAR
        PytorchForecastingNBeats PytorchForecastingNHiTS PytorchForecastingTFT RBFForecaster
        SCINetForecaster XLSTMForecaster""",
    "A pretrained network.": """AuroraForecaster Chronos2Forecaster ChronosForecaster
        CiscoTSMForecaster FalconTSTForecaster FlowStateForecaster HFTransformersForecaster
        KronosForecaster LagLlamaForecaster MIRAForecaster MOIRAIForecaster MantisForecaster
        Moirai2Forecaster MomentFMForecaster PatchTSMixerForecaster SundialForecaster T0Forecaster
        TabbyForecaster TafsutForecaster TiRex2Forecaster TiRexForecaster TimeH2OForecaster
        TimeLLMForecaster TimeMoEForecaster TimerForecaster TimerS1Forecaster TimesFM2Forecaster
        TimesFM3Forecaster TimesFMForecaster TinyTimeMixerForecaster Toto2Forecaster TotoForecaster
        WindFMForecaster""",
    "A pipeline around another forecaster.": """BoxCoxBiasAdjustedForecaster ForecastX
        ForecastingPipeline IgnoreX Permute PluginParamsForecaster TransformedTargetForecaster""",
    "A combination of other forecasters.": """AutoEnsembleForecaster BaggingForecaster
        ColumnEnsembleForecaster DoubleMLForecaster EnsembleForecaster FhPlexForecaster
        OnlineEnsembleForecaster ResidualBoostingForecaster StackingForecaster""",
    "A choice among other forecasters or their options.": """AutoTS FallbackForecaster
        ForecastingGridSearchCV ForecastingOptCV ForecastingOptunaSearchCV
        ForecastingRandomizedSearchCV ForecastingSkoptSearchCV GroupbyCategoryForecaster
        MultiplexForecaster TransformSelectForecaster""",
    "Intervals for another forecaster.": """ConformalIntervals EnbPIForecaster NaiveVariance
        SquaringResiduals""",
    "Another forecaster, with a rule for updates.": "DontUpdate UpdateEvery UpdateRefitsEvery",
    "Another forecaster, for each level of an index.": """ForecastByLevel
        HierarchyEnsembleForecaster ReconcilerForecaster""",
}

MODELS = {name: summary for summary, names in _GROUPS.items() for name in names.split()}
"""A summary of each forecaster that a spec can name, by sktime's class name."""

_OBJECT = "it needs a Python object, which a spec cannot hold"
LEFT_OUT = {
    "AutoResearchForecaster": "it runs code that a language model writes",
    "CurveFitForecaster": _OBJECT,
    "FalconXForecaster": "it sends the data to a web service",
    "ForecastKnownValues": _OBJECT,
    "HCrystalBallAdapter": _OBJECT,
    "MAPAForecaster": "with its defaults, sktime's forecasts of an ordinary series exceed 1e100",
    "PandasTransformAdaptor": "it calls any method of pandas, which could run code or write files",
    "PyFableARIMA": "it runs its `formula` as R code",
}
"""Why a spec cannot name each of these, as a model or inside one."""

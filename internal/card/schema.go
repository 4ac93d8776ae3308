package card

// A shape is what the 1.0 protocol's schema says about a JSON value. The
// payloads that SDKs sign are the card as seen through it.
type shape struct {
	kind kind
	// element is the shape of a list's elements or a map's values.
	element *shape
	fields  []field
	// oneOf is set if a message holds only the first of its fields that is present.
	oneOf bool
}

type kind int

const (
	textKind kind = iota
	flagKind
	listKind
	mapKind
	messageKind
	freeKind // any object
)

type field struct {
	name   string
	shape  *shape
	traits trait
}

type trait int

const (
	// required fields stay in the specification's payload when they are empty.
	required trait = 1 << iota
	// optional fields stay in every payload when they are false.
	optional
	// steering fields decide where a client goes or how it authenticates.
	steering
)

func listOf(element *shape) *shape { return &shape{kind: listKind, element: element} }
func mapOf(element *shape) *shape  { return &shape{kind: mapKind, element: element} }
func message(fields ...field) *shape {
	return &shape{kind: messageKind, fields: fields}
}
func oneOf(fields ...field) *shape {
	return &shape{kind: messageKind, fields: fields, oneOf: true}
}
func textField(name string, traits trait) field { return field{name, textShape, traits} }

var (
	textShape = &shape{kind: textKind}
	flagShape = &shape{kind: flagKind}
	textList  = listOf(textShape)
	textMap   = mapOf(textShape)

	requirementsShape = listOf(message(field{"schemes", mapOf(message(field{"list", textList, 0})), 0}))

	flowsShape = oneOf(
		field{"authorizationCode", message(textField("authorizationUrl", required), textField("tokenUrl", required), textField("refreshUrl", 0),
			field{"scopes", textMap, required}, field{"pkceRequired", flagShape, 0}), 0},
		field{"clientCredentials", message(textField("tokenUrl", required), textField("refreshUrl", 0), field{"scopes", textMap, required}), 0},
		field{"implicit", message(textField("authorizationUrl", 0), textField("refreshUrl", 0), field{"scopes", textMap, 0}), 0},
		field{"password", message(textField("tokenUrl", 0), textField("refreshUrl", 0), field{"scopes", textMap, 0}), 0},
		field{"deviceCode", message(textField("deviceAuthorizationUrl", required), textField("tokenUrl", required), textField("refreshUrl", 0),
			field{"scopes", textMap, required}), 0},
	)

	schemeShape = oneOf(
		field{"apiKeySecurityScheme", message(textField("description", 0), textField("location", required), textField("name", required)), 0},
		field{"httpAuthSecurityScheme", message(textField("description", 0), textField("scheme", required), textField("bearerFormat", 0)), 0},
		field{"oauth2SecurityScheme", message(textField("description", 0), field{"flows", flowsShape, required}, textField("oauth2MetadataUrl", 0)), 0},
		field{"openIdConnectSecurityScheme", message(textField("description", 0), textField("openIdConnectUrl", required)), 0},
		field{"mtlsSecurityScheme", message(textField("description", 0)), 0},
	)

	cardShape = message(
		textField("name", required),
		textField("description", required),
		textField("version", required),
		textField("documentationUrl", optional),
		textField("iconUrl", optional),
		field{supportedList, listOf(message(
			textField("url", required), textField("protocolBinding", required), textField("protocolVersion", required), textField("tenant", 0),
		)), required | steering},
		field{"provider", message(textField("url", required), textField("organization", required)), 0},
		field{"capabilities", message(
			field{"streaming", flagShape, optional},
			field{"pushNotifications", flagShape, optional},
			field{"extendedAgentCard", flagShape, optional},
			field{"extensions", listOf(message(
				textField("uri", 0), textField("description", 0), field{"required", flagShape, 0}, field{"params", &shape{kind: freeKind}, 0},
			)), 0},
		), required},
		field{"securitySchemes", mapOf(schemeShape), steering},
		field{"securityRequirements", requirementsShape, steering},
		field{"defaultInputModes", textList, required},
		field{"defaultOutputModes", textList, required},
		field{"skills", listOf(message(
			textField("id", required), textField("name", required), textField("description", required),
			field{"tags", textList, required}, field{"examples", textList, 0}, field{"inputModes", textList, 0}, field{"outputModes", textList, 0},
			field{"securityRequirements", requirementsShape, steering},
		)), required},
	)
)

// legacySteering are the members, unknown to the 1.0 schema, that steer the
// clients of earlier versions.
var legacySteering = []string{
	topLevelURL, additionalList, "preferredTransport", "protocolVersion",
	"security", "authentication", "supportsAuthenticatedExtendedCard", "signatures",
}

package card

import "google.golang.org/protobuf/encoding/protowire"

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
	number protowire.Number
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
func textField(name string, number protowire.Number, traits trait) field {
	return field{name, number, textShape, traits}
}

var (
	textShape = &shape{kind: textKind}
	flagShape = &shape{kind: flagKind}
	textList  = listOf(textShape)
	textMap   = mapOf(textShape)

	requirementsShape = listOf(message(field{"schemes", 1, mapOf(message(field{"list", 1, textList, 0})), 0}))

	flowsShape = oneOf(
		field{"authorizationCode", 1, message(textField("authorizationUrl", 1, required), textField("tokenUrl", 2, required), textField("refreshUrl", 3, 0),
			field{"scopes", 4, textMap, required}, field{"pkceRequired", 5, flagShape, 0}), 0},
		field{"clientCredentials", 2, message(textField("tokenUrl", 1, required), textField("refreshUrl", 2, 0), field{"scopes", 3, textMap, required}), 0},
		field{"implicit", 3, message(textField("authorizationUrl", 1, 0), textField("refreshUrl", 2, 0), field{"scopes", 3, textMap, 0}), 0},
		field{"password", 4, message(textField("tokenUrl", 1, 0), textField("refreshUrl", 2, 0), field{"scopes", 3, textMap, 0}), 0},
		field{"deviceCode", 5, message(textField("deviceAuthorizationUrl", 1, required), textField("tokenUrl", 2, required), textField("refreshUrl", 3, 0),
			field{"scopes", 4, textMap, required}), 0},
	)

	schemeShape = oneOf(
		field{"apiKeySecurityScheme", 1, message(textField("description", 1, 0), textField("location", 2, required), textField("name", 3, required)), 0},
		field{"httpAuthSecurityScheme", 2, message(textField("description", 1, 0), textField("scheme", 2, required), textField("bearerFormat", 3, 0)), 0},
		field{"oauth2SecurityScheme", 3, message(textField("description", 1, 0), field{"flows", 2, flowsShape, required}, textField("oauth2MetadataUrl", 3, 0)), 0},
		field{"openIdConnectSecurityScheme", 4, message(textField("description", 1, 0), textField("openIdConnectUrl", 2, required)), 0},
		field{"mtlsSecurityScheme", 5, message(textField("description", 1, 0)), 0},
	)

	cardShape = message(
		textField("name", 1, required),
		textField("description", 2, required),
		textField("version", 5, required),
		textField("documentationUrl", 6, optional),
		textField("iconUrl", 14, optional),
		field{supportedList, 3, listOf(message(
			textField("url", 1, required), textField("protocolBinding", 2, required), textField("protocolVersion", 4, required), textField("tenant", 3, 0),
		)), required | steering},
		field{"provider", 4, message(textField("url", 1, required), textField("organization", 2, required)), 0},
		field{"capabilities", 7, message(
			field{"streaming", 1, flagShape, optional},
			field{"pushNotifications", 2, flagShape, optional},
			field{"extendedAgentCard", 4, flagShape, optional},
			field{"extensions", 3, listOf(message(
				textField("uri", 1, 0), textField("description", 2, 0), field{"required", 3, flagShape, 0}, field{"params", 4, &shape{kind: freeKind}, 0},
			)), 0},
		), required},
		field{"securitySchemes", 8, mapOf(schemeShape), steering},
		field{"securityRequirements", 9, requirementsShape, steering},
		field{"defaultInputModes", 10, textList, required},
		field{"defaultOutputModes", 11, textList, required},
		field{"skills", 12, listOf(message(
			textField("id", 1, required), textField("name", 2, required), textField("description", 3, required),
			field{"tags", 4, textList, required}, field{"examples", 5, textList, 0}, field{"inputModes", 6, textList, 0}, field{"outputModes", 7, textList, 0},
			field{"securityRequirements", 8, requirementsShape, steering},
		)), required},
	)
)

// legacySteering are the members, unknown to the 1.0 schema, that steer the
// clients of earlier versions.
var legacySteering = []string{
	topLevelURL, additionalList, "preferredTransport", "protocolVersion",
	"security", "authentication", "supportsAuthenticatedExtendedCard", "signatures",
}
